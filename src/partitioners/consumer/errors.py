"""The consumer's own errors."""

import math

from partitioners.errors import ConfigError


class RecordsExpired(Exception):
    """Retention deleted these offsets before the group read them. It is reported, not raised."""

    def __init__(self, topic: str, partition: int, offsets: range) -> None:
        super().__init__(topic, partition, offsets)
        self.topic, self.partition, self.offsets = topic, partition, offsets

    def __str__(self) -> str:
        first, last = self.offsets[0], self.offsets[-1]
        return f"offsets {first} to {last} of {self.topic} [{self.partition}] expired unread"


class TopicRecreated(Exception):
    """The topic was deleted and made again, and is read from its start. It is reported, not raised."""

    def __init__(self, topic: str) -> None:
        super().__init__(topic)
        self.topic = topic

    def __str__(self) -> str:
        return f"the topic {self.topic!r} was deleted and made again, so it is read from its start"


class LogCut(Exception):
    """The log lost offsets that the group had reached. It is reported, not raised.

    Reading goes on from `resumed_at`: where it was cut if that `is_known`, or else by `auto.offset.reset`.
    """

    def __init__(self, topic: str, partition: int, reached: int, resumed_at: int, is_known: bool) -> None:
        super().__init__(topic, partition, reached, resumed_at, is_known)
        self.topic, self.partition = topic, partition
        self.reached, self.resumed_at, self.is_known = reached, resumed_at, is_known

    def __str__(self) -> str:
        why = "where it was cut" if self.is_known else "as auto.offset.reset says"
        return (
            f"the log of {self.topic} [{self.partition}] was cut below offset {self.reached}, which "
            f"the group had reached; going on from {self.resumed_at}, {why}"
        )


class _AboutOffset(Exception):
    def __init__(self, topic: str, partition: int, offset: int, problem: str) -> None:
        super().__init__(topic, partition, offset, problem)
        self.topic, self.partition, self.offset, self.problem = topic, partition, offset, problem


class CheckpointIgnored(_AboutOffset):
    """A commit's metadata is damaged, so only its offset counts. It is reported, not raised."""

    def __str__(self) -> str:
        return (
            f"the metadata of the commit at offset {self.offset} of {self.topic} [{self.partition}] is "
            f"ignored, since {self.problem}. Later records that were done may be handled again, and the "
            "next commit replaces it"
        )


class FenceIgnored(_AboutOffset):
    """All or part of a fence could never be met, and holds nothing back. It is reported, not raised."""

    def __str__(self) -> str:
        return f"the fence at offset {self.offset} of {self.topic} [{self.partition}] {self.problem}"


class FenceUnreadable(_AboutOffset):
    """What a fence waits for cannot be learned, so its partition stops there. `until_end` raises it."""

    def __str__(self) -> str:
        return (
            f"{self.topic} [{self.partition}] cannot go past the fence at offset {self.offset}, "
            f"because {self.problem}"
        )


class RetryAfter(Exception):
    """For a handler to raise: try the record again after this many seconds, and use no retry."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.seconds = float(seconds)
        if not 0 <= self.seconds < math.inf:
            raise ValueError(f"RetryAfter takes a number of seconds, not {seconds!r}")


class Reject(Exception):
    """For a handler to raise: the record will never succeed, so give it up at once."""


class HandlerTimeout(TimeoutError):
    """A handler has outlasted `handler_timeout`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.seconds = seconds

    def __str__(self) -> str:
        return f"the handler took longer than {self.seconds:g} s"


class HandlerCancelled(Exception):
    """An `async` handler ended with `CancelledError`. It is a failure like any other."""


class UnfitHandler(ConfigError):
    """The handler is of a kind that can never work here, so the run ends."""


class Outage(Exception):
    """Many keys fail and none succeeds. It is reported, not raised."""

    def __str__(self) -> str:
        return (
            "many keys fail and none succeeds, so nothing is set aside, and single records are tried until "
            f"one does. The last error: {self.args[0]}"
        )


class Fenced(Exception):
    """Another consumer has claimed the partition in the store."""


class StoreUnavailable(Exception):
    """The store's database could not be used. The record is tried again, for as long as it takes."""


class Revoked(Exception):
    """The partition was given up while a record waited for its turn at the store."""


class Rebalanced(Exception):
    """Ends a poll as soon as its rebalance callback is over.

    A blocking call inside a callback makes confluent-kafka forget the poll's state, and it would abort the
    process at the next callback of that poll.
    """
