"""Gives the memory that a backlog took back to the system.

librdkafka unpacks records in one thread for each broker, and glibc keeps each thread's own peak for ever.
The trim goes by the clock, since a backlog may be freed long after it was read, or with no read at all.
"""

import ctypes
import sys
import threading
import time

_EVERY = 5.0
# A trim visits the application's heap too, which may be huge.
_GREATEST_SHARE_OF_TIME = 0.002
# musl has none, and needs none.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


class Heap:
    def __init__(self) -> None:
        self._due_at = time.monotonic() + _EVERY

    def step(self, now: float) -> None:
        if now >= self._due_at and _malloc_trim is not None:
            self._due_at = float("inf")
            threading.Thread(target=self._trim, name="partitioners-trim", daemon=True).start()

    def _trim(self) -> None:
        assert _malloc_trim is not None
        _malloc_trim(ctypes.c_size_t(0))
        # Not the time on the clock, or a busy machine or a frozen process would put the next off for hours.
        self._due_at = time.monotonic() + max(_EVERY, time.thread_time() / _GREATEST_SHARE_OF_TIME)
