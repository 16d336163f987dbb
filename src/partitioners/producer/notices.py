"""Logs from a thread of its own, since a log handler may send through the producer that has the news.

Under one of our locks, or on a thread that finds partition counts, such a handler would wait for itself.
"""

import logging
import threading
import traceback
from collections import deque

from partitioners.producer.worker import Worker

log = logging.getLogger("partitioners")
_MOST_WAITING = 1000
_DRAIN_WAIT = 1.0


class Notices:
    def __init__(self) -> None:
        self._waiting: deque[logging.LogRecord | threading.Event] = deque(maxlen=_MOST_WAITING)
        self._worker = Worker("partitioners-log", self._emit, traceback.print_exception)

    def say(self, level: int, text: str, *arguments: object) -> None:
        """Return at once, in any thread and under any lock."""
        if log.isEnabledFor(level):
            self._post(log.makeRecord(log.name, level, __file__, 0, text, arguments, None))

    def on_failure(self, error: Exception) -> None:
        """For a background thread. As text, because a traceback would keep the producer alive."""
        self.say(
            logging.ERROR,
            "the thread %s failed, and will try again:\n%s",
            threading.current_thread().name,
            "".join(traceback.format_exception(error)),
        )

    def drain(self, limit: float) -> None:
        """Give the handlers a moment for what has been said."""
        if self._worker.was_woken:
            self._post(drained := threading.Event())
            drained.wait(min(limit, _DRAIN_WAIT))

    def close(self, limit: float) -> None:
        self.drain(limit)
        self._worker.stop()
        self._worker.join(min(limit, _DRAIN_WAIT))

    def _post(self, item: logging.LogRecord | threading.Event) -> None:
        self._waiting.append(item)
        self._worker.wake()  # most producers never have anything to say

    def _emit(self) -> None:
        while self._waiting:
            item = self._waiting.popleft()
            try:
                item.set() if isinstance(item, threading.Event) else log.handle(item)
            except Exception as error:
                error.add_note(f"A log handler raised this for {item}")
                traceback.print_exception(error)
