"""Keeps each topic's gates told of assignments, headers and cuts, and reports what they give up."""

import math
import shlex
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from partitioners._native.schedule.queues import Job
from partitioners.consumer.errors import FenceIgnored, FenceUnreadable
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.moves.cuts import Cuts
from partitioners.moves.fences import Fence
from partitioners.moves.forms import Malformed, TooNew
from partitioners.moves.gate import Stop
from partitioners.moves.gates import GIVE_WAY, Gates, Standing
from partitioners.moves.survey import Survey

#: For how many seconds after a new fence other members are likely to wait for our commits.
_FLUX_AFTER_FENCE = 10.0
#: A broker can be late to hear of the topic that a fence points to.
_POINTER_PATIENCE = 2.0
_WAIVED = {
    "beyond the end": "names offsets beyond their partitions' ends, as after a log was cut: {}. "
    "It waits only for what is there",
    "absent": "names partitions that the topic does not have: {}. It does not wait for those",
    "circle": "waits for {}, which wait for it in turn, as after a log was cut. It is passed",
    "stall": f"rests on timestamps, and waits for {{}}, which have not moved for {GIVE_WAY:.0f} s. "
    "It is passed, so keys that moved there may be handled out of order",
}

Jobs: TypeAlias = Callable[[], list[Job]]


class Outlook(NamedTuple):
    """What an assignment learned of one topic."""

    topic_id: str
    partitions: int
    #: Each partition's progress, where the group has any.
    handled: Mapping[int, int]
    #: When the last of its new partitions may settle, whoever owns it, in Unix seconds.
    settles_at: int
    cuts: Cuts
    #: The fences at times when keys seem to have moved.
    inferred: Sequence[Standing]


class _Pointer(NamedTuple):
    partition: Partition
    stop: Stop
    cut: int
    seen_at: float


class GatedTopic:
    def __init__(self, name: str, topic_id: str, count: int, jobs: Jobs | None) -> None:
        """Under `at_most_once`, `jobs` gives those that are out."""
        self.name, self.topic_id = name, topic_id
        self.partitions: dict[int, Partition] = {}
        self.gates = Gates(count, self._committable if jobs is None else self._finished)
        self._jobs = jobs or list
        self.cuts = Cuts()
        #: The fences that point to a cut which has not been read.
        self.pointers: list[_Pointer] = []
        #: Whether a header suggests that there is a new cut.
        self.expects_cut = False
        #: Until when it may have new partitions that are settling, in Unix seconds.
        self.grows_until = 0.0
        #: When a partition last came to a stop, and when the last survey began, by the monotonic clock.
        self.stopped_at = self.surveyed_at = -math.inf

    @property
    def is_superseded(self) -> bool:
        return any(partition.is_superseded for partition in self.partitions.values())

    def _committable(self, number: int) -> int:
        return self.partitions[number].tracker.offset

    def _finished(self, number: int) -> int:
        """Under `at_most_once` the tracker passes a record before its handler starts."""
        out = [job.entries[0].offset for job in self._jobs() if job.queue is self.partitions[number]]
        return min([self._committable(number), *out])


class Gatekeeper:
    def __init__(self, options: Options, jobs: Jobs, *, until_end: bool) -> None:
        self._jobs = jobs if options.commits_first else None
        self.topics: dict[str, GatedTopic] = {}
        self._options, self._until_end = options, until_end
        self._flux_until = 0.0

    @property
    def is_in_flux(self) -> bool:
        """Whether other members may be waiting for our commits."""
        return time.time() < self._flux_until

    def on_assign(self, partitions: Collection[Partition], outlooks: Mapping[str, Outlook]) -> None:
        for name, outlook in outlooks.items():
            if name not in self.topics:
                self.topics[name] = GatedTopic(name, outlook.topic_id, outlook.partitions, self._jobs)
            topic = self.topics[name]
            self.on_count(topic, outlook.partitions)
            self._expect_waits(topic, outlook.settles_at)
            self._open(topic, [each for each in partitions if each.topic == name], outlook.handled)
            self.on_cuts(topic, outlook.cuts, -math.inf)
            topic.gates.stand(outlook.inferred)

    def on_restart(self, partition: Partition) -> None:
        """It replaces one whose log was cut, and what is known of the other logs may be as wrong."""
        self._open(self.topics[partition.topic], [partition], {})

    def on_release(self, partition: Partition) -> None:
        topic = self.topics[partition.topic]
        topic.gates.close(partition.number)
        del topic.partitions[partition.number]
        if not topic.partitions:
            del self.topics[partition.topic]

    def on_count(self, topic: GatedTopic, count: int) -> None:
        if count > topic.gates.count:
            topic.gates.count = count
            topic.expects_cut = True  # it may have become managed since the assignment
            self._expect_waits(topic, time.time() + self._options.settling_time)

    def on_switch(self, partition: Partition, offset: int) -> None:
        topic = self.topics[partition.topic]
        topic.gates.on_switch(partition.number, offset, time.time(), self._options.settling_time)
        self._expect_waits(topic, partition.gate.settles_at)

    def on_fence(self, partition: Partition, offset: int, header: bytes | None) -> None:
        topic = self.topics[partition.topic]
        topic.expects_cut |= bool(partition.gate.settles_at)
        if topic.gates.has_passed(header or b""):
            return
        try:
            fence = Fence.decode(header)
        except Malformed as error:
            problem = f"is not one that this library wrote, since {error}. It is passed"
            self._options.report(FenceIgnored(*partition.place, offset, problem))
        except TooNew as error:
            if partition.was_done_at_start(offset):  # it was skipped, or a later release has met its fence
                return
            self._block(partition, offset)
            problem = (
                f"{error}. If no later release wrote it, stop the group and leave the record out: "
                f"partitioners offsets {topic.name} -b HOST:PORT --group {shlex.quote(self._options.group)} "
                f"--partition {partition.number} --skip {offset}{' --store URL' * bool(self._options.store)}"
            )
            self._report_unreadable(partition, offset, problem)
        else:
            if fence.is_about(topic.name, topic.topic_id):
                self._obey(topic, partition, offset, fence, header)

    def on_cuts(self, topic: GatedTopic, cuts: Cuts, asked_at: float) -> None:
        """`asked_at` is when the reading began, by the monotonic clock."""
        topic.cuts = cuts
        topic.gates.stand(cuts.standing)
        for number in cuts.added & topic.partitions.keys():
            topic.partitions[number].gate.settle()
        pointers, topic.pointers = topic.pointers, []
        for pointer in pointers:
            partition, stop = pointer.partition, pointer.stop
            if topic.partitions.get(partition.number) is not partition or stop not in partition.gate.stops:
                continue
            if (after := cuts.after(pointer.cut)) is not None:
                partition.gate.remove(stop)
                topic.gates.on_fence(partition.number, stop.offset, after, stop.name)
            elif (
                cuts.problem is None
                and cuts.outage is None
                and asked_at > pointer.seen_at + _POINTER_PATIENCE
            ):
                partition.gate.remove(stop)
                problem = f"points to a cut at offset {pointer.cut} that is not in the log. It is passed"
                self._options.report(FenceIgnored(*partition.place, stop.offset, problem))
            else:
                topic.pointers.append(pointer)
                if cuts.problem is not None and partition.unread_fence is None:
                    self._report_unreadable(partition, stop.offset, cuts.problem)
                continue
            partition.unread_fence = None

    def on_survey(self, topic: GatedTopic, survey: Survey) -> None:
        self.on_count(topic, max(survey.ends, default=0) + 1)
        for number in topic.partitions.keys() & survey.ends.keys():
            partition = topic.partitions[number]
            partition.high_watermark = max(partition.high_watermark, survey.ends[number])
        for waiver in topic.gates.on_survey(survey, time.time()):
            problem = _WAIVED[waiver.why].format(some_of(waiver.after))
            self._options.report(FenceIgnored(topic.name, waiver.partition, waiver.offset, problem))

    def _open(self, topic: GatedTopic, partitions: list[Partition], handled: Mapping[int, int]) -> None:
        topic.partitions |= {partition.number: partition for partition in partitions}
        topic.gates.open([partition.gate for partition in partitions], handled)

    def _obey(
        self, topic: GatedTopic, partition: Partition, offset: int, fence: Fence, header: bytes | None
    ) -> None:
        after = fence.after if fence.cut is None else topic.cuts.after(fence.cut)
        if after is not None:
            topic.gates.on_fence(partition.number, offset, after, header)
        elif fence.cut is not None:
            stop = self._block(partition, offset, header)
            topic.pointers.append(_Pointer(partition, stop, fence.cut, time.monotonic()))
            topic.expects_cut = True
        if not topic.gates.has_passed(header):
            self._flux_until = max(self._flux_until, time.time() + _FLUX_AFTER_FENCE)

    def _block(self, partition: Partition, offset: int, header: bytes | None = None) -> Stop:
        stop = Stop(partition.number, offset, {}, "unread", header)
        partition.gate.add(stop)
        return stop

    def _report_unreadable(self, partition: Partition, offset: int, problem: str) -> None:
        error = FenceUnreadable(*partition.place, offset, problem)
        partition.unread_fence = partition.unread_fence or error  # it stops at the first
        if self._until_end:  # it would never return
            raise error from None
        self._options.report(error)

    def _expect_waits(self, topic: GatedTopic, until: float) -> None:
        topic.grows_until = max(topic.grows_until, until)
        self._flux_until = max(self._flux_until, until)


def some_of(offsets: Mapping[int, int], most: int = 16) -> str:
    shown = {number: offsets[number] for number in sorted(offsets)[:most]}
    return f"{shown} and {len(offsets) - most:,} more" if len(offsets) > most else str(shown)
