"""The header on a producer's first record to each new partition."""

#: Its value is "1:" and the count before the growth.
SWITCH_HEADER = "partitioners.switch"


def header_for(old_count: int) -> tuple[str, bytes]:
    return SWITCH_HEADER, b"1:%d" % old_count


class Marks:
    """Knows which partitions are still owed the header. One that nobody will see is owed again."""

    def __init__(self) -> None:
        #: Those partitions, each with the count that its next record must name.
        self.owed: dict[int, int] = {}
        self._in_transaction: dict[int, int] = {}

    def on_sent(self, partition: int) -> None:
        self._in_transaction[partition] = self.owed.pop(partition)

    def on_transaction_end(self, *, committed: bool) -> None:
        if not committed:
            self.owed |= self._in_transaction
        self._in_transaction.clear()
