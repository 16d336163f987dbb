"""The partitions whose position the log no longer holds."""

import re
from typing import NamedTuple

from confluent_kafka import KafkaError

from partitioners.consumer.partition import Partition

# librdkafka gives the broker's answer only in its error's text.
_CUT = re.compile(r"log truncation detected at .*: broker end offset is (\d+)")
_EPOCH_UNKNOWN = "No epoch found"


class _Trouble(NamedTuple):
    #: Where the log parts from the one that we read, if that is known.
    cut: int | None
    #: Whether librdkafka has given up fetching the partition.
    is_stopped: bool


class Troubles:
    """They wait here for `Recovery`."""

    def __init__(self) -> None:
        self.waiting: dict[Partition, _Trouble] = {}

    def note(self, partition: Partition, cut: int | None = None, *, is_stopped: bool = False) -> None:
        earlier = self.waiting.get(partition, _Trouble(None, False))
        cuts = [offset for offset in (cut, earlier.cut) if offset is not None]
        self.waiting[partition] = _Trouble(min(cuts, default=None), is_stopped or earlier.is_stopped)
        partition.is_astray = partition.must_seek = True

    def on_error(self, partition: Partition, error: KafkaError) -> None:
        """Take librdkafka's word that it would have had to reset the offset."""
        found = _CUT.search(error.str())
        # The epoch says nothing of what lies beyond `read_to`.
        cut = int(found[1]) if found and int(found[1]) < partition.read_to else None
        if cut is None and (found or _EPOCH_UNKNOWN in error.str()):
            partition.leader_epoch = None
        self.note(partition, cut, is_stopped=True)
