"""A background thread that does not keep its owner alive."""

import atexit
import contextlib
import os
import queue
import threading
import weakref
from collections.abc import Callable


class Worker:
    """Calls `step`, a bound method, until it is stopped or the method's object is dropped.

    `step` returns how many seconds to pause, or None to pause until `poke`.
    """

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        # Unlike an Event, a SimpleQueue is safe to signal from the garbage collector.
        self._pokes: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._step = weakref.WeakMethod(step, self._pokes.put)
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self.stopped = False

    def start(self) -> None:
        self._thread.start()
        _running.add(self)

    def poke(self) -> None:
        self._pokes.put(None)

    def stop(self) -> None:
        self.stopped = True
        self.poke()

    def join(self) -> None:
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _run(self) -> None:
        while not self.stopped and (step := self._step()):
            pause = step()
            del step
            with contextlib.suppress(queue.Empty):
                self._pokes.get(timeout=pause)
                while True:
                    self._pokes.get_nowait()


_running: weakref.WeakSet[Worker] = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    # A thread that is inside librdkafka while the interpreter is torn down can crash the process.
    workers = list(_running)
    for worker in workers:
        worker.stop()
    for worker in workers:
        worker.join()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)
