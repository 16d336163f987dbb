"""Works out where each newly assigned partition starts."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException

from partitioners.cluster import logs, offsets, retry, samples, topics
from partitioners.cluster.offsets import Place, Position
from partitioners.cluster.side import TIMEOUT, SideClient
from partitioners.consumer import resets
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.cut_logs import CutLogs
from partitioners.consumer.errors import CheckpointIgnored, TopicRecreated
from partitioners.consumer.gatekeeper import Outlook
from partitioners.consumer.growths import Growths, Inferred, Question
from partitioners.consumer.identities import Identities
from partitioners.consumer.options import Options, log
from partitioners.consumer.partition import Partition
from partitioners.consumer.placements import Placements
from partitioners.consumer.troubles import Troubles
from partitioners.moves import history
from partitioners.moves.arrivals import Arrivals
from partitioners.moves.cuts import Cuts
from partitioners.moves.forms import Malformed
from partitioners.moves.history import Grown, History, combined

# Long enough for a new leader to be elected.
_HISTORY_PATIENCE = 10.0


class _Progress(NamedTuple):
    """How far the group has come in one topic."""

    known: dict[int, Checkpoint]
    #: The partitions whose progress was in an earlier topic of the name.
    superseded: set[int]

    @property
    def offsets(self) -> dict[int, int]:
        return {number: checkpoint.offset for number, checkpoint in self.known.items()}


class Starts:
    """Asks about all the topics of an assignment at once."""

    def __init__(
        self,
        client: Consumer,
        side: SideClient,
        options: Options,
        identities: Identities,
        troubles: Troubles,
        cut_logs: CutLogs,
        growths: Growths,
    ) -> None:
        self._client, self._side, self._options = client, side, options
        self._identities, self._troubles = identities, troubles
        self._cut_logs, self._growths = cut_logs, growths
        self.placements = Placements(client, side, options)

    def open(self, places: Collection[Place]) -> tuple[list[Partition], dict[str, Outlook]]:
        """Leaves out the placement topics that a pattern has matched."""
        left_out = self.placements.among({topic for topic, _ in places})
        places = [place for place in places if place[0] not in left_out]
        numbers = defaultdict(list)
        for topic, number in places:
            numbers[topic].append(number)
        counts = {
            topic: max(
                topics.existing(self._side, topic, lister=self._client.list_topics).count, max(own) + 1
            )
            for topic, own in numbers.items()
        }
        everywhere = [(topic, number) for topic in counts for number in range(counts[topic])]
        commits = offsets.group_commits(self._side, self._client, everywhere, own=places)
        lows, ends = (offsets.at(self._client, places, when) for when in (OFFSET_BEGINNING, OFFSET_END))
        self._identities.read(counts, TIMEOUT)
        progress = {topic: self._progress(topic, counts[topic], commits) for topic in counts}
        cuts = self._cuts({topic: self._identities.of(topic) for topic in counts})
        arrivals = self._arrivals(numbers, counts, progress, cuts)
        outlooks = {}
        for topic in counts:
            if (outage := cuts[topic].outage) is not None:
                if arrivals[topic].start_depends_on_history:  # to guess could skip records
                    raise outage
                self._options.report(outage)
                log.warning("until its cuts can be read, the order of %s rests on its headers", topic)
            inferred = self._infer(topic, progress[topic], arrivals[topic], cuts[topic])
            arrivals[topic] = dataclasses.replace(arrivals[topic], inferred=inferred.grown)
            outlooks[topic] = self._outlook(topic, progress[topic], arrivals[topic], cuts[topic], inferred)
        partitions = []
        for place in places:
            topic, number = place
            start = self._start(
                place, progress[topic], arrivals[topic], lows[place].offset, ends[place].offset
            )
            is_resumed = number in progress[topic].known
            partitions.append(self._claim(place, start, commits.get(place), ends[place], is_resumed))
        for topic in counts:
            if progress[topic].superseded.intersection(numbers[topic]) and not self._identities.was_recreated(
                topic
            ):
                self._options.report(TopicRecreated(topic))
        return partitions, outlooks

    def _cuts(self, topic_ids: Mapping[str, str]) -> dict[str, Cuts]:
        """A log that stays down must not keep the group from starting. `Lookout` goes on trying."""
        found: dict[str, Cuts] = {}

        def read() -> None:
            found.update(self._cut_logs.read(topic_ids))
            for cuts in found.values():
                if cuts.outage is not None:
                    raise cuts.outage

        def is_outage(error: Exception) -> bool:
            return any(error is cuts.outage for cuts in found.values())

        try:
            retry.retrying(read, _HISTORY_PATIENCE, is_outage)
        except KafkaException as error:
            if not is_outage(error):
                raise
        return found

    def _infer(self, topic: str, progress: _Progress, arrivals: Arrivals, cuts: Cuts) -> Inferred:
        skipped = () if arrivals.reads_everything else range(min(arrivals.first_count, arrivals.count))
        handled = dict.fromkeys(skipped, samples.NO_END) | progress.offsets
        is_known = arrivals.grown is not None or arrivals.first_count < arrivals.count
        question = Question(topic, self._identities.of(topic), arrivals.count, handled, cuts, is_known)
        inferred = self._growths.infer(question)
        if inferred.failure is not None:  # a partition with no leader must not keep the others from starting
            text = "some records of %s cannot be read, so a growth that no header shows may be missed: %s"
            log.warning(text, topic, inferred.failure.args[0].str())
        return inferred

    def _outlook(
        self, topic: str, progress: _Progress, arrivals: Arrivals, cuts: Cuts, inferred: Inferred
    ) -> Outlook:
        known, now = progress.known, time.time()
        settling = [arrivals.settles_at(number, now) for number in range(arrivals.count)]
        settles_at = max(settling + [arrivals.resumed(each.settles_at, now) for each in known.values()])
        return Outlook(
            self._identities.of(topic), arrivals.count, progress.offsets, settles_at, cuts, inferred.fences
        )

    def _progress(self, topic: str, count: int, commits: Mapping[Place, Position]) -> _Progress:
        found = {number: commits[topic, number] for number in range(count) if (topic, number) in commits}
        known = {
            number: Checkpoint.decode(commit.offset, commit.metadata) for number, commit in found.items()
        }
        superseded = set(range(count)) - known.keys() if self._identities.was_recreated(topic) else set()
        if store := self._options.store:
            for number, stored in store.checkpoints(
                self._options.group, topic, self._identities.of(topic)
            ).items():
                if stored is None:  # and its commit may be one that came too late for the earlier topic
                    superseded.add(number)
                    known.pop(number, None)
                else:
                    superseded.discard(number)
                    known[number] = stored
        return _Progress(known, superseded)

    def _arrivals(
        self,
        numbers: Mapping[str, list[int]],
        counts: Mapping[str, int],
        progress: Mapping[str, _Progress],
        cuts: Mapping[str, Cuts],
    ) -> dict[str, Arrivals]:
        options, found = self._options, {}
        for topic, count in counts.items():
            first_counts = {number: each.first_count for number, each in progress[topic].known.items()}
            grown = Grown(options.grown_from[topic], time.time()) if topic in options.grown_from else None
            found[topic] = Arrivals(
                count,
                first_counts,
                options.reset == "earliest",
                options.settling_time,
                grown,
                added=cuts[topic].added,
            )
        unsure = {t: a for t, a in found.items() if a.grown is None and any(map(a.needs_history, numbers[t]))}
        recorded = (
            self._history(is_needed=any(a.start_depends_on_history for a in unsure.values()))
            if unsure
            else None
        )
        for topic, arrivals in unsure.items():
            found[topic] = (
                dataclasses.replace(arrivals, is_history_unknown=True)
                if recorded is None
                else dataclasses.replace(arrivals, grown=recorded.of(topic, self._identities.of(topic)))
            )
        return {t: dataclasses.replace(a, grown=combined(a.grown, cuts[t].grown)) for t, a in found.items()}

    def _history(self, *, is_needed: bool) -> History | None:
        try:
            records = retry.retrying(
                lambda: logs.read(self._side, history.TOPIC),
                0 if is_needed else _HISTORY_PATIENCE,
                lambda error: isinstance(error, KafkaException),
            )
        except KafkaException as error:
            if is_needed:
                raise
            self._options.report(error)
            log.warning(
                "without %s, each partition waits for the lower ones as if it were new", history.TOPIC
            )
            return None
        if records is None:
            log.info(
                "%s may not be read, so earlier growth is learned only from producers' headers", history.TOPIC
            )
        found = History(record.value for record in records or ())
        if records and found.left_out:
            text = "the record at %s tells of no growth, and is passed over (%d in all)"
            log.warning(text, records[found.left_out[0]].where, len(found.left_out))
        return found

    def _start(self, place: Place, progress: _Progress, arrivals: Arrivals, low: int, end: int) -> Checkpoint:
        (topic, number), reset = place, self._options.reset
        start = progress.known.get(number)
        if start is None and (
            reset == "earliest" or arrivals.is_new(number) or number in progress.superseded
        ):
            start = Checkpoint(low)
        elif start is None and reset == "latest":
            start = Checkpoint(end)
        elif start is None:
            problem = f"{topic} [{number}] has no committed offset, and auto.offset.reset is error"
            raise KafkaException(KafkaError(KafkaError._NO_OFFSET, problem, fatal=True))
        now = time.time()
        settles_at = arrivals.resumed(start.settles_at, now) or arrivals.settles_at(number, now)
        return dataclasses.replace(start, first_count=arrivals.first_count, settles_at=settles_at)

    def _claim(
        self, place: Place, start: Checkpoint, commit: Position | None, end: Position, is_resumed: bool
    ) -> Partition:
        store, epoch, finished, leader_epoch = self._options.store, 0, list[int](), None
        if store:
            epoch, start, finished, leader_epoch = store.claim(
                self._options.group, *place, start, self._identities.of(place[0])
            )
            if is_resumed and commit and commit.offset != start.offset and resets.is_made_elsewhere(commit):
                self._options.report(
                    resets.ResetIgnored(self._options.group, *place, commit.offset, start.offset)
                )
        partition = Partition(*place, start, finished)
        partition.epoch, partition.high_watermark = epoch, end.offset
        if commit is not None:
            committed = self._checkpoint_in(place, commit)
            # Compared as text, so that a commit which does not say that we obey fences is made again.
            is_current = (commit.offset, commit.metadata) == (start.offset, start.encode())
            partition.committed = start if is_current and not store else None
            partition.leader_epoch, partition.read_to = commit.leader_epoch, committed.end
        if leader_epoch is not None:
            partition.leader_epoch, partition.read_to = leader_epoch, partition.reached_at_start
        self._check(partition, end)
        return partition

    def _checkpoint_in(self, place: Place, commit: Position) -> Checkpoint:
        try:
            return Checkpoint.parse(commit.offset, commit.metadata)
        except Malformed as error:
            self._options.report(CheckpointIgnored(*place, commit.offset, str(error)))
            return Checkpoint(commit.offset)

    def _check(self, partition: Partition, end: Position) -> None:
        """See that the log is still the one that the group has read."""
        reached = partition.reached_at_start
        if reached > end.offset:  # which may be only an open transaction's doing
            high = offsets.high_watermarks(self._side, partition.topic, [partition.number])[partition.number]
            if reached > high:
                self._troubles.note(partition, high if partition.position <= high else None)
        if partition.leader_epoch not in (None, end.leader_epoch):
            partition.is_in_doubt = partition.must_seek = True
        elif not partition.is_astray:  # no record so far can be a later leader's than today's
            partition.leader_epoch, partition.read_to = end.leader_epoch, reached
