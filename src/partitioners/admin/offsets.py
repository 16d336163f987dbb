"""Shows and moves a group's position in a topic, in Kafka and in its `SqlStore` together."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException, TopicPartition

from partitioners.admin import offsets_commits
from partitioners.analysis.connecting import PATIENCE, client_config
from partitioners.cluster import groups, offsets, patience, topics
from partitioners.cluster.side import SideClient
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import StoreUnavailable
from partitioners.consumer.event_loop import EventLoop

if TYPE_CHECKING:
    from partitioners.consumer.sql import SqlStore

_HAS_MEMBERS = (KafkaError.UNKNOWN_MEMBER_ID, KafkaError.REBALANCE_IN_PROGRESS, KafkaError.ILLEGAL_GENERATION)


@dataclass(frozen=True)
class Standing:
    """Where a group is in one partition. None is for no commit, or for nothing stored."""

    partition: int
    start: int
    end: int
    committed: int | None
    stored: int | None

    @property
    def position(self) -> int | None:
        return self.committed if self.stored is None else self.stored


@dataclass(frozen=True)
class OffsetsPlan:
    group: str
    topic: str
    before: list[Standing]
    #: The new position of each partition that changes.
    after: dict[int, int]
    #: The offset that is passed over, if that is the change.
    skipped: int | None
    warnings: list[str]
    is_done: bool = False


def show_offsets(
    group: str,
    topic: str,
    settings: Mapping[str, Any],
    *,
    partitions: Collection[int] | None = None,
    store: "SqlStore | None" = None,
) -> list[Standing]:
    with _opened(group, topic, settings, store) as found:
        return found.chosen(partitions)


def move_offsets(
    group: str,
    topic: str,
    settings: Mapping[str, Any],
    to: Literal["start", "end"] | datetime | int,
    *,
    partitions: Collection[int] | None = None,
    store: "SqlStore | None" = None,
    forget_ids: bool = False,
    confirm: Callable[[OffsetsPlan], bool] = lambda _: True,
) -> OffsetsPlan:
    """Make a stopped group go on from there. Every later record is handled, even one that was before.

    `forget_ids` deletes the ids that `dedupe` saw in the whole topic, which would hold back a replay.
    """
    if forget_ids and store is None:
        raise ValueError("ids are kept in a store, so give the store that is to forget them")
    with _opened(group, topic, settings, store) as found:
        targets = found.targets(to, found.chosen(partitions))
        starts = {
            number: dataclasses.replace(found.checkpoint(number), end=offset, unfinished=())
            for number, offset in targets.items()
        }
        warnings = []
        if any(offset < (found.standings[number].position or 0) for number, offset in targets.items()):
            warnings.append("Records that were handled will be handled again.")
            if store is not None and not forget_ids and store.has_ids(group, topic):
                warnings.append("Those whose ids dedupe remembers will not, unless you pass --forget-ids.")
        if forget_ids:
            warnings.append("The ids that dedupe saw are forgotten, for all of the topic's partitions.")
        return found.change(starts, None, warnings, confirm, forget_ids=forget_ids)


def skip_record(
    group: str,
    topic: str,
    settings: Mapping[str, Any],
    partition: int,
    offset: int,
    *,
    store: "SqlStore | None" = None,
    confirm: Callable[[OffsetsPlan], bool] = lambda _: True,
) -> OffsetsPlan:
    """Count one record of a stopped group as done. Every other stays as it is: done, or still to do."""
    with _opened(group, topic, settings, store) as found:
        [standing] = found.chosen([partition])
        if not standing.start <= offset < standing.end:
            raise ValueError(f"there is no record at offset {offset}: {_extent(topic, standing)}")
        if standing.position is None:
            raise ValueError(f"the group has no position in {topic} [{partition}]. Give it one with --to")
        if not found.reads_checkpoints(partition) and offset > standing.position:
            raise ValueError(
                f"another client made the commit, so only its next record can be skipped: {standing.position}"
            )
        marks = store.marks(group, topic, partition) if store and standing.stored is not None else []
        start = offsets_commits.skipping(found.checkpoint(partition), offset, marks)
        warnings = ["The record is never handled, and its key's later records are."]
        return found.change({partition: start}, offset, warnings, confirm)


class _Survey:
    """One group's progress in one topic, as it was when this was made."""

    def __init__(self, side: SideClient, topic: str, store: "SqlStore | None") -> None:
        self._side, self._group, self._topic, self._store = side, side.group, topic, store
        self._numbers = range(topics.existing(side, topic, PATIENCE).count)
        self._topic_id = patience.topic_id(side, topic)
        self._commits, self._stored = patience.patiently(self._progress)
        lows, ends = patience.patiently(self._extents)
        committed, stored = (
            {n: each.offset for n, each in found.items()} for found in (self._commits, self._stored)
        )
        self.standings = [
            Standing(n, lows[n], ends[n], committed.get(n), stored.get(n)) for n in self._numbers
        ]

    def chosen(self, numbers: Collection[int] | None) -> list[Standing]:
        for number in numbers or ():
            if number not in self._numbers:
                raise ValueError(f"{self._topic} has partitions 0 to {self._numbers[-1]}, and no {number}")
        return [each for each in self.standings if numbers is None or each.partition in numbers]

    def targets(self, to: object, chosen: list[Standing]) -> dict[int, int]:
        if to in ("start", "end"):
            return {each.partition: each.start if to == "start" else each.end for each in chosen}
        if isinstance(to, datetime):
            numbers, at_ms = [each.partition for each in chosen], max(int(to.timestamp() * 1000), 0)
            firsts = offsets.first_since(self._side, self._topic, numbers, at_ms)
            return {
                each.partition: min(firsts[each.partition].offset, each.end)
                if each.partition in firsts
                else each.end
                for each in chosen
            }
        if not isinstance(to, int) or isinstance(to, bool):
            raise TypeError(f"a group moves to 'start', 'end', a datetime or an offset, not {to!r}")
        if len(chosen) != 1:
            raise ValueError("an offset belongs to one partition. Name it, with --partition")
        if not chosen[0].start <= to <= chosen[0].end:
            raise ValueError(f"offset {to} is outside the log: {_extent(self._topic, chosen[0])}")
        return {chosen[0].partition: to}

    def checkpoint(self, number: int) -> Checkpoint:
        known = {n: Checkpoint.decode(c.offset, c.metadata) for n, c in self._commits.items()} | self._stored
        first_count = max((each.first_count for each in known.values()), default=0)
        return known.get(number, Checkpoint(0, first_count=first_count))

    def reads_checkpoints(self, number: int) -> bool:
        return self._store is not None or offsets_commits.holds_checkpoint(self._commits.get(number))

    def change(
        self,
        starts: Mapping[int, Checkpoint],
        skipped: int | None,
        warnings: list[str],
        confirm: Callable[[OffsetsPlan], bool],
        *,
        forget_ids: bool = False,
    ) -> OffsetsPlan:
        self._refuse_if_running()
        if self._store is None:
            warnings = [
                *warnings,
                "Only Kafka's offsets move. If the group has a SqlStore, give it with --store.",
            ]
        elif not self._stored:
            warnings = [
                *warnings,
                "The store has nothing of this group and topic so far. Is it the right one?",
            ]
        before, after = self.chosen(starts), {number: start.offset for number, start in starts.items()}
        plan = OffsetsPlan(self._group, self._topic, before, after, skipped, warnings)
        if not confirm(plan):
            return plan
        if self._progress() != (self._commits, self._stored):
            raise ValueError("the group has moved since the plan was made, so nothing was changed. Try again")
        # Kafka first, because it refuses if a member has joined meanwhile.
        self._commit(starts)
        if self._store is not None:
            try:
                how = {"keep_marks": skipped is not None, "forget_ids": forget_ids}
                self._store.move(self._group, self._topic, starts, self._topic_id, **how)
            except StoreUnavailable as error:
                raise StoreUnavailable(
                    f"Kafka's offsets moved, but not the store's, which outrank them. Run it again: {error}"
                ) from error
        return dataclasses.replace(plan, is_done=True)

    def _extents(self) -> list[dict[int, int]]:
        with self._side.reader() as reader:
            return [
                offsets.by_number(reader, self._topic, self._numbers, at)
                for at in (OFFSET_BEGINNING, OFFSET_END)
            ]

    def _progress(self) -> tuple[dict[int, offsets.Position], dict[int, Checkpoint]]:
        with self._side.reader() as reader:
            commits = offsets.committed(reader, [(self._topic, number) for number in self._numbers])
        stored = self._store.checkpoints(self._group, self._topic, self._topic_id) if self._store else {}
        return {n: each for (_, n), each in commits.items()}, {n: each for n, each in stored.items() if each}

    def _refuse_if_running(self) -> None:
        # The embedded cluster describes no groups.
        found = groups.members(self._side, [self._group], self._topic) if self._side.has_controller else {}
        if self._group in found:
            denied = PermissionError(f"the group {self._group!r} may not be described. That takes Read on it")
            raise denied if found[self._group] is None else self._running()

    def _commit(self, starts: Mapping[int, Checkpoint]) -> None:
        commits = []
        for number, start in starts.items():
            new = offsets_commits.rewritten(
                self._commits.get(number), start, has_store=self._store is not None
            )
            epoch = -1 if new.leader_epoch is None else new.leader_epoch
            commits.append(TopicPartition(self._topic, number, new.offset, new.metadata or "", epoch))
        try:
            with self._side.reader() as reader:
                for reply in reader.commit(offsets=commits, asynchronous=False) if commits else ():
                    if reply.error:
                        raise KafkaException(reply.error)
        except KafkaException as error:
            if error.args[0].code() in _HAS_MEMBERS:
                raise self._running() from error
            raise

    def _running(self) -> ValueError:
        return ValueError(
            f"the group {self._group!r} is running, so nothing was changed. Stop all of its consumers first. "
            "One that was killed counts until its session ends"
        )


@contextlib.contextmanager
def _opened(
    group: str, topic: str, settings: Mapping[str, Any], store: "SqlStore | None"
) -> Iterator[_Survey]:
    if not group.strip():
        raise ValueError("give the group's name")
    with contextlib.ExitStack() as stack:
        if store is not None:
            stack.enter_context(store.running(stack.enter_context(contextlib.closing(EventLoop(None))).get))
        side = stack.enter_context(SideClient(client_config(settings), group))
        with side.explaining():
            survey = _Survey(side, topic, store)
        yield survey


def _extent(topic: str, standing: Standing) -> str:
    return f"{topic} [{standing.partition}] starts at {standing.start} and ends at {standing.end}"
