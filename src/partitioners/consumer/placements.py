"""Tells our placement topics from others whose names end the same way, and keeps them out of patterns."""

import json
from collections.abc import Collection, Iterable

from confluent_kafka import Consumer, KafkaException, TopicPartition

from partitioners.cluster import offsets, samples, topics
from partitioners.cluster.side import SideClient
from partitioners.consumer.options import Options, log
from partitioners.errors import reason_for
from partitioners.moves.changes import LEASES, placement_topic

_SUFFIX = placement_topic("")
_MEMBERS = ({"version", "kind", "base"}, {"version", "producer", "length_ms"})
_SAMPLE = 100
_LOOK_EVERY = 5.0


def holds_ours(side: SideClient, topic: str, numbers: Iterable[int]) -> bool | None:
    """Whether these partitions begin with changes or leases, of any release. None if they show nothing."""
    leaderless = topics.existing(side, topic).leaderless
    spans = {number: range(samples.NO_END) for number in numbers if number not in leaderless}
    found = [_is_ours(message.value()) for message in samples.read(side, topic, spans, _SAMPLE)]
    return any(found) if found else None


def _is_ours(value: bytes | None) -> bool:
    try:
        members = json.loads(value or b"")
    except (ValueError, RecursionError):
        return False
    return isinstance(members, dict) and any(needed <= members.keys() for needed in _MEMBERS)


class Placements:
    """One that could be ours, but has no record to tell by, is left out until it has one."""

    def __init__(self, client: Consumer, side: SideClient, options: Options) -> None:
        self._client, self._side, self._options = client, side, options
        self._doubtful: set[str] = set()
        self._look_at, self._has_erred = 0.0, False

    def among(self, names: Collection[str]) -> set[str]:
        """Return those to leave out. A topic that is subscribed to by name never is."""
        found = set()
        for name in set(names) - set(self._options.topics):
            if name.endswith(_SUFFIX) and (verdict := self._judge(name)) is not False:
                found.add(name)
                if verdict is None and name not in self._doubtful:
                    self._doubtful.add(name)
                    log.warning("%s may be a placement topic, and is left out until its records tell", name)
        return found

    def has_erred(self, now: float) -> bool:
        """Whether a topic that was left out has turned out to be the user's, since the last call."""
        if self._doubtful and now >= self._look_at:
            self._look_at = now + _LOOK_EVERY
            try:
                self.among(self._doubtful)
            except KafkaException as error:
                self._options.report(error)
        has_erred, self._has_erred = self._has_erred, False
        return has_erred

    def _judge(self, name: str) -> bool | None:
        reply = topics.partitions(self._side, name)
        try:
            verdict = holds_ours(self._side, name, range(reply.count))
        except KafkaException:  # as where it may not be read
            verdict = None
        if verdict is None and name not in self._doubtful:
            code = topics.partitions(self._side, name.removesuffix(_SUFFIX)).error
            has_owner = code is None or reason_for(code) == "unreachable"
            return None if has_owner and not 0 < reply.count <= LEASES else False
        if verdict is not None and name in self._doubtful:
            if not verdict and self._options.reset == "latest":
                self._keep_first_records(name, reply.count)
            self._doubtful.remove(name)
            self._has_erred |= not verdict
        return verdict

    def _keep_first_records(self, name: str, count: int) -> None:
        """They came after the assignment, so `latest` must not skip them, whichever member gets them."""
        known = offsets.committed(self._client, [(name, number) for number in range(count)])
        lows = offsets.low_watermarks(self._side, name, [n for n in range(count) if (name, n) not in known])
        if lows:
            starts = [TopicPartition(name, number, low) for number, low in lows.items()]
            self._client.commit(offsets=starts, asynchronous=False)
