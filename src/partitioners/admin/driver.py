"""Answers the requests of `moves.asking` from a real cluster."""

import contextlib
import functools
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeAlias, TypeVar

from confluent_kafka import KafkaError, KafkaException

from partitioners.admin.growing import add_partitions
from partitioners.admin.readers import Readers
from partitioners.admin.samples import Homes, Seen
from partitioners.analysis.connecting import PATIENCE, client_config
from partitioners.cluster import logs, offsets, topics
from partitioners.cluster.patience import may_pass, patiently, topic_id, wait_for_leaders
from partitioners.cluster.side import SideClient
from partitioners.cluster.tails import SpanReader, Tail
from partitioners.moves import asking, leases
from partitioners.moves.changes import CHANGES, LEASES, Abort, Cut, Entry, Propose, RollCall, placement_topic
from partitioners.moves.cutting import OUTLIVED

T = TypeVar("T")
#: Called with a line of text whenever what is happening changes.
Progress: TypeAlias = Callable[[str], object]
# How many records are read to count markers, and, while keys are held, to find one that moves.
_MOST_COUNTED, _MOST_SEARCHED = 200_000, 20_000
_STEPS = {Propose: "Proposing the change", Cut: "Writing the cut", Abort: "Aborting the change"}


class Driver:
    """One topic's connections. They are opened before any key is held, and kept."""

    def __init__(self, topic: str, settings: Mapping[str, Any], progress: Progress | None = None) -> None:
        self.topic, self.config = topic, client_config(settings)
        #: The old and the new placement, for `FindMoving`.
        self.homes: tuple[Homes, Homes] | None = None
        self._progress, self._last_said = progress, ""
        self._tails: dict[int, Tail] = {}
        with contextlib.ExitStack() as closing:
            self.side = closing.enter_context(SideClient(self.config))
            with self.side.explaining():
                self.found = topics.existing(self.side, topic, PATIENCE)
            self.readers = Readers(self.side, self.config, topic, self.found.count)
            closing.callback(self.readers.close)
            self._closing = closing.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    @functools.cached_property
    def topic_id(self) -> str:
        return topic_id(self.side, self.topic)

    @functools.cached_property
    def everything(self) -> SpanReader:
        return self._span_reader("read_uncommitted")

    @functools.cached_property
    def committed(self) -> SpanReader:
        return self._span_reader("read_committed")

    def connect(self) -> None:
        for reader in (self.everything, self.committed):
            patiently(functools.partial(reader.connect, self.side))

    def say(self, text: str) -> None:
        if self._progress is not None and text != self._last_said:
            self._last_said = text
            self._progress(text)

    def mute(self) -> None:
        self._progress = None

    def finish_writing(self) -> None:
        """A write that was interrupted is still on its way."""
        self.side.writer().flush(PATIENCE)

    def run(self, machine: asking.Asking[T]) -> T:
        answer = None
        while True:
            try:
                request = machine.send(answer)
            except StopIteration as end:
                result: T = end.value
                return result
            answer = self.ask(request)

    def ask(self, request: asking.Request) -> Any:
        match request:
            case asking.Now():
                return time.monotonic()
            case asking.Pause(seconds, cause):
                self.say(f"Waiting for {cause}")
                return time.sleep(seconds)
            case asking.Append(entry):
                return self._append(entry)
            case asking.Grow(count):
                return self._grow(count)
        return patiently(
            lambda: self._read(request),
            lambda error: self.say(f"Waiting for the cluster: {error.args[0].str()}"),
        )

    def _read(self, request: asking.Request) -> Any:
        match request:
            case asking.ReadLog(partition, start):
                return self._tail(partition).read(start)
            case asking.FindLeases(at_ms):
                return self._tail(LEASES).offset_at(at_ms)
            case asking.Watermarks("high", partitions):
                return offsets.high_watermarks(self.side, self.topic, partitions)
            case asking.Watermarks("low", partitions):
                return offsets.low_watermarks(self.side, self.topic, partitions)
            case asking.Watermarks("stable", partitions):
                return self.committed.stable_ends(list(partitions))
            case asking.Groups():
                return self.readers.find()
            case asking.Commits(group):
                return self.readers.commits(group)
            case asking.FirstVisible(spans):
                return {message.partition(): message.offset() for message in self.committed.read(spans, 1)}
            case asking.CountRecords(spans):
                return self._count_records(spans)
            case asking.FindMoving(spans):
                return self._find_moving(spans)
        raise TypeError(f"{request!r} is not a request")

    def _append(self, entry: Entry | RollCall | leases.Lease) -> logs.Record | None:
        if isinstance(entry, leases.Lease):
            partition, key = LEASES, leases.KEY
        else:
            partition, key = CHANGES, uuid.uuid4().hex.encode()
        if isinstance(entry, Abort) and entry.reason == OUTLIVED:
            self.say(f"Aborting an earlier change: {OUTLIVED}")
        elif type(entry) in _STEPS:
            self.say(_STEPS[type(entry)])
        try:
            return logs.append(self.side, placement_topic(self.topic), partition, key, entry.encode())
        except KafkaException as error:
            if not may_pass(error):
                raise
            self.say(f"Waiting for the cluster: {error.args[0].str()}")
            return None

    def _grow(self, count: int) -> None:
        self.say(f"Growing the topic to {count} partitions")
        try:
            add_partitions(self.side, self.topic, count)
        except KafkaException as error:
            if (code := error.args[0].code()) != KafkaError.INVALID_PARTITIONS:  # another tool was first
                cure = ". Grant this login Alter on it" * (code == KafkaError.TOPIC_AUTHORIZATION_FAILED)
                problem = f"{self.topic!r} cannot be grown: {error.args[0].str()}{cure}"
                raise KafkaException(KafkaError(code, problem)) from error
        wait_for_leaders(self.side, self.topic, count)
        self.readers.count = count
        self.connect()

    def _count_records(self, spans: asking.Spans) -> int:
        """On a busy topic this is estimated from the newest, and rounded down if there are markers."""
        total = sum(map(len, spans.values()))
        share = min(_MOST_COUNTED / total, 1)
        read = {partition: span[-max(int(len(span) * share), 1) :] for partition, span in spans.items()}
        records = sum(1 for _ in self.everything.read(read)) / sum(map(len, read.values()))
        return round(total * records * (0.9 if share < 1 and records < 1 else 1))

    def _find_moving(self, spans: asking.Spans) -> tuple[int, int] | None:
        assert self.homes is not None
        old, new = self.homes
        if not (old.keeps_order and new.keeps_order):
            return None
        messages = self.everything.read(spans, max(_MOST_SEARCHED // len(spans), 1))
        with contextlib.closing(messages):
            for seen in map(Seen.of, messages):
                if old.of(seen) == seen.partition and new.of(seen) not in (None, -1, seen.partition):
                    return seen.partition, seen.offset
        return None

    def _tail(self, partition: int) -> Tail:
        if partition not in self._tails:
            self._tails[partition] = Tail(self.side, self.config, placement_topic(self.topic), partition)
            self._closing.callback(self._tails[partition].close)
        return self._tails[partition]

    def _span_reader(self, isolation: str) -> SpanReader:
        return self._closing.enter_context(contextlib.closing(SpanReader(self.config, self.topic, isolation)))
