"""Thins out a report that keeps coming, as a client's does for as long as a broker is down. No clock."""

import re

_EVERY = 30.0
_MOST_KINDS = 200
# librdkafka's "(after 2ms in state CONNECT, 3 identical error(s) suppressed)".
_CIRCUMSTANCES = re.compile(r" \((after \d+ms|\d+ identical) .*")


class Repeats:
    """Threads share it with no lock: a race costs a line of the log at most."""

    def __init__(self) -> None:
        #: When each was last let through, and how often it has come since.
        self._seen: dict[str, tuple[float, int]] = {}

    def admit(self, text: str, now: float) -> str | None:
        """Return the line to log, if any."""
        kind = _CIRCUMSTANCES.sub("", text).removesuffix('"}')
        at, count = self._seen.get(kind, (now - _EVERY, 0))
        if now < at + _EVERY and kind in self._seen:
            self._seen[kind] = at, count + 1
            return None
        if len(self._seen) >= _MOST_KINDS:
            self._seen = {}
        self._seen[kind] = now, 0
        return f"{text} (and {count} more like it in {now - at:.0f} s)" if count else text
