"""The one retry policy: a pause that doubles, for as long as the caller's patience lasts."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0


def pause(failures: int, longest: float = LONGEST_PAUSE, first: float = FIRST_PAUSE) -> float:
    """Return how long to wait after this many failures in a row."""
    return min(first * 2.0 ** min(failures - 1, 60), longest)


def retrying(
    call: Callable[[], T],
    patience: float,
    is_passing: Callable[[Exception], bool],
    on_failure: Callable[[Exception], object] = lambda _: None,
) -> T:
    """Repeat a call for `patience` seconds while its errors may pass, and then raise the last."""
    deadline, failures = time.monotonic() + patience, 0
    while True:
        try:
            return call()
        except Exception as error:
            failures += 1
            left = deadline - time.monotonic()
            if left <= FIRST_PAUSE or not is_passing(error):
                raise
            on_failure(error)
        time.sleep(min(pause(failures), left / 2))
