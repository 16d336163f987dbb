"""Starts each kind of Kafka once for a whole run, when a test first asks, however many processes run it."""

import contextlib
import threading
import traceback
from multiprocessing.connection import Client, Listener


class Lender:
    """Owns the clusters. It lives in the process that outlasts all the tests."""

    def __init__(self):
        self._listener, self._cleanup = Listener(), contextlib.ExitStack()
        self._addresses, self._lock = {}, threading.Lock()
        self.address = self._listener.address
        threading.Thread(target=self._serve, name="lender", daemon=True).start()

    def close(self):
        with self._lock:
            self._cleanup.close()

    def _serve(self):
        while True:
            with self._listener.accept() as link, self._lock:
                kind = link.recv()
                if kind not in self._addresses:
                    self._addresses[kind] = self._start(kind)
                link.send(self._addresses[kind])

    def _start(self, kind):
        try:
            return self._cleanup.enter_context(kind()).address
        except Exception:
            return RuntimeError(f"{kind.__name__} did not start:\n{traceback.format_exc()}")


def borrow(kind, lender_address):
    with Client(lender_address) as link:
        link.send(kind)
        address = link.recv()
    if isinstance(address, Exception):
        raise address
    return kind(address)
