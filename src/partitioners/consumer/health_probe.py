"""Asks the cluster whether it and the topics are there. librdkafka says when a broker goes, but not when it
is back, and says either only to a thread that polls.
"""

import re
from collections.abc import Collection

from confluent_kafka import KafkaError, KafkaException

from partitioners.cluster import topics
from partitioners.cluster.side import SideClient
from partitioners.errors import MetadataError

_TIMEOUT = 2.0
# POSIX's classes, as far as a topic's name can have their characters.
_CLASSES = {"alpha": "a-zA-Z", "alnum": "a-zA-Z0-9", "digit": "0-9", "lower": "a-z", "upper": "A-Z"}
_CLASSES |= {"xdigit": "0-9a-fA-F", "punct": r"._\-", "graph": "!-~", "print": " -~"}
# What Python reads otherwise than POSIX does: a nested bracket or a doubled sign in a set, or a word's edge.
_DIFFERS = re.compile(r"\[\^?\]?[^]]*?(\[|--|&&|\|\||~~)|\\[<>`']")


class Probe:
    """One thread calls it, and any may read what it found."""

    def __init__(self, subscribed: list[str]) -> None:
        #: Why no broker can be used.
        self.unreachable: str | None = None
        #: The subscribed names and patterns that have no topic.
        self.missing: list[str] = []
        self._names = [topic for topic in subscribed if not topic.startswith("^")]
        self._patterns = [topic for topic in subscribed if topic.startswith("^")]
        self._failures = 0

    @property
    def has_doubts(self) -> bool:
        return bool(self._failures or self.missing)

    def ask(self, side: SideClient, assigned: set[str]) -> None:
        try:
            with side.explaining():
                self.missing = self._find_missing(side, assigned)
        except ConnectionError as error:
            if _is_closing(error):
                return
            # One failure may be a single broker's, or a slow answer.
            self._failures += 1
            self.unreachable = str(error) if self._failures > 1 else None
            return
        self._failures, self.unreachable = 0, None

    def _find_missing(self, side: SideClient, assigned: set[str]) -> list[str]:
        if self._patterns and not assigned:
            listed = topics.names(side, timeout=_TIMEOUT)
            absent = [name for name in self._names if name not in listed]
            return absent + [pattern for pattern in self._patterns if not _may_match(pattern, listed)]
        # The group takes away the partitions of a topic that is deleted, so one of the assigned will do.
        names = [name for name in self._names if name not in assigned] or [min(assigned)]
        return [name for name in names if _is_missing(side, name)]


def _is_closing(error: ConnectionError) -> bool:
    failure = error.__cause__
    return isinstance(failure, KafkaException) and bool(failure.args[0].code() == KafkaError._DESTROY)


def _is_missing(side: SideClient, topic: str) -> bool:
    try:
        topics.existing(side, topic, _TIMEOUT)
    except MetadataError as error:
        # Only librdkafka's own codes are negative. Any other is a broker's answer.
        if error.reason == "unreachable" and error.args[0].code() < 0:
            raise
        return error.reason in ("missing", "invalid")
    return False


def _may_match(pattern: str, names: Collection[str]) -> bool:
    """`pattern` is librdkafka's. Where Python cannot stand in for that, no topic is said to be missing."""
    pattern = re.sub(r"\[:(\w+):\]", lambda found: _CLASSES.get(found[1], found[0]), pattern)
    if _DIFFERS.search(pattern):
        return True
    try:
        return any(re.search(pattern, name) for name in names)
    except re.error:  # it is not in Python's syntax
        return True
