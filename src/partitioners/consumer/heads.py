"""Looks at the record where the group stands in other members' partitions."""

import contextlib
from collections.abc import Mapping

from confluent_kafka import Message

from partitioners._native.schedule.messages import headers_of
from partitioners.cluster import offsets, samples
from partitioners.cluster.side import SideClient
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.moves.cuts import Cuts
from partitioners.moves.fences import FENCE_HEADER, Fence, joined
from partitioners.moves.forms import Malformed, TooNew
from partitioners.moves.survey import Head


class Heads:
    """A record is fetched once, however long the group stays at it. For one thread at a time."""

    def __init__(self, side: SideClient) -> None:
        self._side = side
        #: For each topic and partition, the record's offset and its fences.
        self._known: dict[tuple[str, str], dict[int, tuple[int, list[Fence]]]] = {}

    def read(self, topic: str, topic_id: str, starts: Mapping[int, int], cuts: Cuts) -> dict[int, Head]:
        earlier = self._known.pop((topic, topic_id), {})
        if not starts:
            return {}
        known = {n: found for n, found in earlier.items() if starts.get(n) == found[0]}
        wanted = {n: range(start, samples.NO_END) for n, start in starts.items() if n not in known}
        for message in samples.read(self._side, topic, wanted, most_each=1):
            fences = [fence for fence in _fences(message) if fence.is_about(topic, topic_id)]
            known[message.partition() or 0] = message.offset() or 0, fences
        self._known[topic, topic_id] = known
        with self._side.commit_reader() as reader:
            commits = offsets.committed(reader, [(topic, number) for number in known])
        settling = {n for (_, n), c in commits.items() if Checkpoint.decode(c.offset, c.metadata).settles_at}
        return {
            number: Head(offset, joined(*(_after(fence, cuts) for fence in fences)), number in settling)
            for number, (offset, fences) in known.items()
        }


def _fences(message: Message) -> list[Fence]:
    found = []
    for name, value in headers_of(message) or ():
        if name == FENCE_HEADER:
            with contextlib.suppress(Malformed, TooNew):  # its owner reports it
                found.append(Fence.decode(value))
    return found


def _after(fence: Fence, cuts: Cuts) -> Mapping[int, int]:
    return fence.after if fence.cut is None else cuts.after(fence.cut) or {}
