"""Makes the look-ups from which `moves.inference` tells that a topic has grown."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from confluent_kafka import KafkaException

from partitioners.cluster import offsets, samples
from partitioners.cluster.side import SideClient
from partitioners.consumer.options import Options, log
from partitioners.moves import inference
from partitioners.moves.cuts import Cuts
from partitioners.moves.gates import Standing
from partitioners.moves.history import Grown, combined
from partitioners.moves.inference import Growth, Seen, Suspect

# A sample has at most this many old partitions and as many new ones, and records on either side of the time.
_MOST_PARTITIONS, _MOST_RECORDS, _MOST_EACH = 32, 4000, 500
_YEAR_9999_MS = 253_402_214_400_000


@dataclass(frozen=True)
class Question:
    topic: str
    topic_id: str
    count: int
    #: The group's progress. A growth that it has wholly passed is of no interest.
    handled: Mapping[int, int]
    cuts: Cuts
    #: Whether the topic is known to have grown, so that empty partitions can add nothing.
    is_known: bool
    #: A growth since this time, in Unix seconds, is looked at even if the group has passed it.
    since: float = float("inf")


@dataclass
class Inferred:
    grown: Grown | None = None
    fences: list[Standing] = field(default_factory=list)
    has_sampled: bool = False
    #: Why some records could not be read, so that there may be more to find.
    failure: KafkaException | None = None


def _what_comes(sample: Iterator[Seen]) -> tuple[list[Seen], KafkaException | None]:
    come: list[Seen] = []
    try:
        for seen in sample:
            come.append(seen)
    except KafkaException as error:
        return come, error
    return come, None


class Growths:
    def __init__(self, side: SideClient, options: Options) -> None:
        self._side, self._options = side, options
        #: The verdicts that no later record can change.
        self._judged: dict[tuple[str, str, Suspect], Growth | None] = {}
        self._never_grown: set[tuple[str, str, int]] = set()
        self._told: set[tuple[str, str, int, bool]] = set()

    def infer(self, question: Question) -> Inferred:
        """A topic whose partitions began together costs one look-up, once."""
        inferred = Inferred()
        try:
            self._infer(question, inferred)
        except KafkaException as error:  # what was found before it still holds
            inferred.failure = error
        return inferred

    def _infer(self, question: Question, inferred: Inferred) -> None:
        numbers = range(question.count)
        name = question.topic, question.topic_id, question.count
        # The embedded cluster, which has no controller, keeps no times.
        if question.count == 1 or name in self._never_grown or not self._side.has_controller:
            return
        firsts = offsets.first_since(self._side, question.topic, numbers, 0)
        suspects = inference.suspects([firsts[n].at_ms if n in firsts else None for n in numbers])
        if len(firsts) == question.count and not suspects:
            self._never_grown.add(name)
        for position, suspect in enumerate(suspects):
            if self._is_explained(question, suspect):
                continue
            if (growth := self._judge(question, suspect, suspects[position + 1 :], inferred)) is not None:
                at = min(time.time(), (suspect.until_ms or _YEAR_9999_MS) / 1000)
                inferred.grown = combined(inferred.grown, Grown(growth.before, at))
                for at_ms in growth.times_ms:
                    after = self._offsets_at(question.topic, range(growth.before), at_ms)
                    inferred.fences.append(Standing("time", at_ms, after, after))
                self._tell(question, growth, at)

    def _is_explained(self, question: Question, suspect: Suspect) -> bool:
        if suspect.until_ms is None and question.is_known:
            return True
        first_move_ms = question.cuts.first_move_ms
        return first_move_ms is not None and (
            suspect.counts[-1] in question.cuts.added or (suspect.until_ms or _YEAR_9999_MS) >= first_move_ms
        )

    def _judge(
        self, question: Question, suspect: Suspect, later: Sequence[Suspect], inferred: Inferred
    ) -> Growth | None:
        topic, old, until_ms = question.topic, range(suspect.counts[0]), suspect.until_ms
        ends = self._offsets_at(topic, old, until_ms)
        is_ahead = any(question.handled.get(number, 0) < end for number, end in ends.items())
        if not is_ahead and (until_ms or 0) < question.since * 1000:
            return None
        if (name := (topic, question.topic_id, suspect)) in self._judged:
            return self._judged[name]
        starts = self._offsets_at(topic, old, suspect.since_ms)
        if not inference.is_improbable(sum(ends[n] - starts[n] for n in old), len(old), question.count):
            return None
        inferred.has_sampled = True
        counts = [each.counts[0] for each in later] + [question.count]
        sample, failure = _what_comes(self._sample(question, suspect, starts, ends))
        if failure is not None and inferred.failure is None:  # a leader may just have changed
            again, failure = _what_comes(self._sample(question, suspect, starts, ends))
            sample = max(again, sample, key=len)
        growth = inference.growth(suspect, counts, sample)
        if failure is not None:  # part of a sample can show a growth but rules nothing out, so it is not kept
            inferred.failure = failure
        elif until_ms is not None and until_ms / 1000 + self._options.settling_time < time.time():
            self._judged[name] = growth
        return growth

    def _sample(
        self, question: Question, suspect: Suspect, starts: Mapping[int, int], ends: Mapping[int, int]
    ) -> Iterator[Seen]:
        old = sorted(ends, key=lambda number: starts[number] - ends[number])[:_MOST_PARTITIONS]
        each = min(_MOST_RECORDS // len(old), _MOST_EACH)
        spans = {n: range(max(starts[n], ends[n] - each), ends[n] + each) for n in old}
        if suspect.until_ms is not None:
            new = range(suspect.counts[-1], question.count)[:_MOST_PARTITIONS]
            firsts = offsets.first_since(self._side, question.topic, new, 0)
            spans |= {n: range(first.offset, first.offset + each) for n, first in firsts.items()}
        for message in samples.read(self._side, question.topic, spans):
            if key := message.key():
                yield Seen(message.timestamp()[1], message.partition() or 0, key)

    def _offsets_at(self, topic: str, numbers: range, at_ms: int | None) -> dict[int, int]:
        """A partition with nothing so late gives its end, which is read first so that this stays true."""
        ends = offsets.high_watermarks(self._side, topic, numbers)
        found = {} if at_ms is None else offsets.first_since(self._side, topic, numbers, at_ms)
        return ends | {number: first.offset for number, first in found.items()}

    def _tell(self, question: Question, growth: Growth, at: float) -> None:
        if (name := (question.topic, question.topic_id, growth.before, bool(growth.times_ms))) in self._told:
            return
        self._told.add(name)
        when = datetime.fromtimestamp(max(at, 0), UTC).isoformat(timespec="seconds")
        if growth.times_ms:
            log.warning(
                "%s grew from %d partitions by %s, and keys moved between the old ones too. Where a "
                "producer sent no fence, as after a restart, only timestamps order those keys, and "
                "some may be handled out of order. Use partitioner=managed, or grow so that keys "
                "move only onto new partitions",
                *(question.topic, growth.before, when),
            )
        else:
            text = "%s grew from %d partitions by %s, and its records show keys moving only onto new ones"
            log.info(text, question.topic, growth.before, when)
