"""A background thread that does not keep its owner alive."""

import contextlib
import os
import queue
import threading
import weakref
from collections.abc import Callable

from partitioners import exits
from partitioners.cluster import retry

_EXIT_WAIT = 1.5


class Worker:
    """Calls `step`, a bound method, until it is stopped or the method's object is dropped.

    `step` returns how many seconds to pause, or None to pause until `poke`. What it raises goes to
    `on_failure`, and it is called again. `finish` is the thread's last act. Neither may refer to the owner.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[], float | None],
        on_failure: Callable[[Exception], None],
        finish: Callable[[], None] = lambda: None,
    ) -> None:
        self._on_failure, self._finish = on_failure, finish
        # Unlike an Event, a SimpleQueue is safe to signal from the garbage collector.
        self._pokes: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._step = weakref.WeakMethod(step, self._pokes.put)
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._stepping = threading.Lock()
        self._first = threading.Lock()
        self.stopped = False
        #: The interpreter is exiting, so `step` should do only what a caller is waiting for.
        self.exiting = False

    @property
    def was_woken(self) -> bool:
        return self._first.locked()

    def start(self) -> None:
        self._thread.start()
        _running.add(self)

    def wake(self) -> None:
        """As `poke`, for a thread that starts only when it is first needed."""
        if self._first.acquire(blocking=False):
            with contextlib.suppress(RuntimeError):  # the interpreter is exiting
                self.start()
        self.poke()

    def poke(self) -> None:
        self._pokes.put(None)

    def stop(self) -> None:
        self.stopped = True
        self.poke()

    def join(self, timeout: float | None = None) -> None:
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(timeout)

    def _run(self) -> None:
        while not self.stopped and (step := self._step()):
            with self._stepping:
                try:
                    pause = step()
                except Exception as error:
                    self._on_failure(error)
                    pause = retry.LONGEST_PAUSE
            del step
            with contextlib.suppress(queue.Empty):
                self._pokes.get(timeout=pause)
                while True:
                    self._pokes.get_nowait()
        self._finish()


_running: weakref.WeakSet[Worker] = weakref.WeakSet()


@exits.register
def _quieten_all() -> None:
    # A thread that is inside librdkafka while the interpreter is torn down can crash the process.
    # The threads stay, because a later exit handler, such as logging's, may still produce.
    workers = list(_running)
    for worker in workers:
        worker.exiting = True
    for worker in workers:
        if worker._stepping.acquire(timeout=_EXIT_WAIT):
            worker._stepping.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)
