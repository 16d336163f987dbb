"""The header on a producer's first record to each new partition."""

#: Its value is "1:" and the count before the growth.
SWITCH_HEADER = "partitioners.switch"


def header_for(old_count: int) -> tuple[str, bytes]:
    return SWITCH_HEADER, b"1:%d" % old_count


class Marks:
    """Knows which partitions are still owed the header. One that no consumer will see is owed again."""

    def __init__(self) -> None:
        #: For each topic, those partitions, with the count before them.
        self._owed: dict[str, dict[int, int]] = {}
        self._in_transaction: set[tuple[str, int, int]] = set()

    def topics(self) -> set[str]:
        return set(self._owed)

    def owed(self, topic: str, partition: int) -> int | None:
        """Return the count that this partition's next record must name, if any."""
        partitions = self._owed.get(topic)
        return partitions.get(partition) if partitions else None

    def owe(self, topic: str, partition: int, old_count: int) -> None:
        self._owed.setdefault(topic, {})[partition] = old_count

    def on_sent(self, topic: str, partition: int) -> None:
        self._in_transaction.add((topic, partition, self._owed[topic].pop(partition)))
        if not self._owed[topic]:
            del self._owed[topic]

    def on_transaction_end(self, *, committed: bool) -> None:
        for mark in () if committed else sorted(self._in_transaction):
            self.owe(*mark)
        self._in_transaction.clear()
