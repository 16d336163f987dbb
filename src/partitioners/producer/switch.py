"""Runs every topic's holds on a real producer, under one lock."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from confluent_kafka import KafkaError, cimpl

from partitioners._native.send.passage import now
from partitioners._native.send.sender import Sender
from partitioners.moves.following import Following
from partitioners.moves.holds import Move
from partitioners.producer.exit import Exit
from partitioners.producer.notices import Notices
from partitioners.producer.room import Room
from partitioners.producer.track import Plan, Record, Track
from partitioners.producer.transaction import TransactionState

_QUIET_WAIT = 10.0


class Switch:
    """Never waits, and runs no callback."""

    def __init__(self, room: Room, notices: Notices, transaction: TransactionState) -> None:
        self.tracks: dict[str, Track] = {}
        #: The topics with a wait that `advance` has yet to end.
        self.waiting: set[str] = set()
        #: The moves whose fences need high watermarks, for `on_ends`.
        self.unfenced: dict[str, Move[Plan]] = {}
        #: Called when a topic joins `waiting`, and `unfenced`.
        self.on_wait: Callable[[], None] = lambda: None
        self.on_unfenced: Callable[[], None] = lambda: None
        self.room, self._notices, self.transaction = room, notices, transaction
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def changing(self, track: Track) -> Iterator[None]:
        """For any call on a track's state machines."""
        with self._lock:
            try:
                yield
            finally:
                self._follow(track)

    def start_following(self, track: Track, following: Following[Plan, Record]) -> None:
        track.holds, track.following = following.holds, following
        with self.changing(track):
            if self.transaction.is_open:
                following.on_transaction_begin()
            self.tracks[track.topic] = track

    def held(self, topic: str) -> tuple[int, str | None]:
        """Return how many of a topic's records wait, and why."""
        with self._lock:
            track = self.tracks.get(topic)
            count = 0 if track is None else len(track.holds)
            return count, track.why_held(now()) if track and count else None

    def send(self, sender: Sender, producer: cimpl.Producer, topic: str, *parts: Any) -> None:
        track, record = self.tracks[topic], Record(*parts)
        for plan in (track.holds.plan, *track.holds.ahead):  # so that a user's partitioner runs unlocked
            record.locate(plan)
        with self._lock:
            try:
                track.holds.send(self._exit(track, sender, producer), record, now())
            finally:
                self._follow(track)

    def advance(self, sender: Sender, producer: cimpl.Producer) -> None:
        """Queue whatever need wait no longer."""
        for track in map(self.tracks.__getitem__, self.waiting.copy()):
            with self.changing(track):
                track.holds.advance(self._exit(track, sender, producer), now())
                self._time_out(track)

    def on_ends(self, topic: str, move: Move[Plan], ends: Mapping[int, int]) -> None:
        with self.changing(track := self.tracks[topic]):
            track.holds.on_ends(move, ends)

    def on_transaction_begin(self) -> None:
        with self._lock:
            self.transaction.on_begin()
            for track in self._managed():
                with self.changing(track):
                    track.sent_before_transaction = track.ledger.sent()
                    assert track.following is not None
                    track.following.on_transaction_begin()

    def on_commit(self, sender: Sender, producer: cimpl.Producer) -> None:
        """Let a transaction go that waits for a change, if none of its keys would move."""
        with self._lock:
            exits = [self._exit(track, sender, producer) for track in self._managed()]
            if not any(each.track.holds.holds_a_mover(each) for each in exits):
                for each in exits:
                    with self.changing(each.track):
                        assert each.track.following is not None
                        each.track.following.on_commit(each)
                        each.track.holds.advance(each, now())

    def on_transaction_end(self, *, committed: bool) -> None:
        for track in list(self.tracks.values()):
            with self.changing(track):
                (track.following or track.holds.marks).on_transaction_end(committed=committed)

    def purge(self) -> None:
        for track in list(self.tracks.values()):
            with self.changing(track):
                for record in track.holds.take_all():
                    self.room.fail(track, record, KafkaError(KafkaError._PURGE_QUEUE))

    def _time_out(self, track: Track) -> None:
        """Fail what an outage holds, as librdkafka fails what it has queued. Or a flush would never end."""
        too_old = now() - self.room.timeout
        if track.cut_off_since is None or track.cut_off_since > too_old:
            return
        why, failed = track.why_held(now()), track.holds.take_oldest(lambda each: each.kept_at <= too_old)
        if failed and now() - track.timeout_told_at > _QUIET_WAIT:
            track.timeout_told_at = now()
            self._notices.say(logging.ERROR, "topic %r: held records time out, because %s", track.topic, why)
        for record in failed:
            error = KafkaError(
                KafkaError._MSG_TIMED_OUT, f"Local: Message timed out while held, because {why}"
            )
            self.room.fail(track, record, error)

    def _managed(self) -> list[Track]:
        return [track for track in list(self.tracks.values()) if track.following is not None]

    def _exit(self, track: Track, sender: Sender, producer: cimpl.Producer) -> Exit:
        return Exit(track, self.room, self._notices, sender, producer)

    def _follow(self, track: Track) -> None:
        topic, holds = track.topic, track.holds
        track.show_passage()
        if not holds.is_waiting:
            self.waiting.discard(topic)
            if track.watch is not None:  # no outcome matters any more
                track.watch, track.reports = None, {}
        elif topic not in self.waiting:
            self.waiting.add(topic)
            self.on_wait()
        if (move := holds.awaited_ends) is None:
            self.unfenced.pop(topic, None)
        elif self.unfenced.get(topic) is not move:
            self.unfenced[topic] = move
            self.on_unfenced()
        is_cut_off = holds.has_records and (move is not None or now() >= holds.good_until)
        track.cut_off_since = (track.cut_off_since or now()) if is_cut_off else None
        self._tell_of_wait(track)

    def _tell_of_wait(self, track: Track) -> None:
        since = track.held_since
        if track.holds.has_records and since is None:
            track.held_since = now()
        elif since is not None and not track.holds.has_records:
            text = "topic %r: records that may move to new partitions waited up to %.3f s"
            level = logging.WARNING if track.is_wait_told else logging.INFO
            self._notices.say(level, text, track.topic, now() - since)
            track.held_since, track.is_wait_told = None, False
        elif since is not None and not track.is_wait_told and now() - since > _QUIET_WAIT:
            track.is_wait_told = True
            text = "topic %r: %d record(s) are held, because %s"
            self._notices.say(logging.WARNING, text, track.topic, len(track.holds), track.why_held(now()))
