"""Gives the memory that a backlog took back to the system.

librdkafka unpacks records in one thread for each broker, and glibc keeps each thread's own peak for ever.
The trim goes by the clock, since a backlog may be freed long after it was read, or with no read at all.
"""

import contextlib
import ctypes
import sys
import threading
import time
from pathlib import Path

_EVERY, _AFTER_A_FAILURE = 5.0, 120.0
# A trim visits the application's heap too, which may be huge, and threads that allocate wait for it.
_SHARE_OF_TIME, _SHARE_OF_TIME_IN_VAIN = 0.002, 0.0002
_LEAST_GAIN = 0.02
# musl has none, and needs none.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


class Heap:
    def __init__(self) -> None:
        self._due_at = time.monotonic() + _EVERY

    def step(self, now: float) -> None:
        if now >= self._due_at and _malloc_trim is not None:
            # This stands if the trim never ends: its thread could not start, or this process forked from it.
            self._due_at = now + _AFTER_A_FAILURE
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self._trim, name="partitioners-trim", daemon=True).start()

    def _trim(self) -> None:
        assert _malloc_trim is not None
        # Not the time on the clock, or a busy machine or a frozen process would put the next off for hours.
        before, began = _resident_pages(), time.thread_time()
        _malloc_trim(ctypes.c_size_t(0))
        cost = time.thread_time() - began
        has_gained = _resident_pages() < before * (1 - _LEAST_GAIN)
        share = _SHARE_OF_TIME if has_gained else _SHARE_OF_TIME_IN_VAIN
        self._due_at = time.monotonic() + max(_EVERY, cost / share)


def _resident_pages() -> int:
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1])
    except OSError:
        return 0


#: A trim covers the whole process, so its consumers share one schedule.
HEAP = Heap()
