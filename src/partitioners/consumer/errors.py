"""The consumer's own errors."""


class RecordsExpired(Exception):
    """Retention deleted these offsets before the group read them. It is reported, not raised."""

    def __init__(self, topic: str, partition: int, offsets: range) -> None:
        super().__init__(topic, partition, offsets)
        self.topic, self.partition, self.offsets = topic, partition, offsets

    def __str__(self) -> str:
        first, last = self.offsets[0], self.offsets[-1]
        return f"offsets {first} to {last} of {self.topic} [{self.partition}] expired unread"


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
