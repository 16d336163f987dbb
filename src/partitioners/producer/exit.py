"""The outlet that a real producer gives a topic's holds."""

import contextvars
import dataclasses
import logging
import sys
import time
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, cimpl

from partitioners._native.rules.object_fields import held_headers
from partitioners._native.rules.spans import header_pairs, to_bytes
from partitioners._native.send.batches import check_record
from partitioners._native.send.ledger import Watch
from partitioners._native.send.passage import now
from partitioners._native.send.sender import Sender
from partitioners.moves.outlets import Headers, OnReport
from partitioners.producer.notices import Notices
from partitioners.producer.room import Room
from partitioners.producer.track import Plan, Record, Track


class Exit(NamedTuple):
    """Lasts for one call, since nothing of ours may keep the producer alive."""

    track: Track
    room: Room
    notices: Notices
    sender: Sender
    producer: cimpl.Producer

    def locate(self, record: Record, plan: Plan) -> int | None:
        return record.locate(plan)

    def spread(self, record: Record, plan: Plan) -> int:
        if record.explicit is not None:
            return record.explicit
        return plan.route.place(record.key, record.value, record.headers)

    def keep(self, record: Record) -> Record:
        if record.context is not None:
            return record
        self.sender.users.refuse_unless_open()
        check_record(record.value, record.key, record.timestamp, record.headers)
        headers = None if record.headers is None else held_headers(record.headers)
        size = len(to_bytes(record.value) or b"") + len(to_bytes(record.key) or b"")
        size += sum(len(name) + len(value or b"") for name, value in headers or ())
        self.room.take(size)
        timestamp = record.timestamp or int(time.time() * 1000)
        context = contextvars.copy_context()
        return dataclasses.replace(
            record, timestamp=timestamp, headers=headers, size=size, kept_at=now(), context=context
        )

    def queue(self, record: Record, partition: int, headers: Headers, on_report: OnReport | None) -> None:
        if record.context is None:
            return self._forward(record, partition, headers, on_report)
        try:
            record.context.run(self._forward, record, partition, headers, on_report)
        except KafkaException as refusal:
            self._fail(record, refusal.args[0], partition)
        else:
            self.room.give_back(record.size)

    def refuse(self, record: Record, error: Exception) -> None:
        self._fail(record, KafkaError(KafkaError._INVALID_ARG, f"it cannot be placed: {error}"))

    def collect(self) -> int:
        track = self.track
        # In this order, a record that is queued or acknowledged meanwhile can only make us wait longer.
        backlog = sys.maxsize if track.passage.is_in_use else track.ledger.backlog()
        for token, error, offset in track.watch.take() if track.watch else ():
            if on_report := track.reports.pop(token, None):
                on_report(None if error else offset)
        return backlog

    def _fail(self, record: Record, error: KafkaError, partition: int | None = None) -> None:
        self.room.fail(self.track, record, error, partition)
        self.notices.say(
            logging.ERROR, "a record that waited for %r was refused: %s", self.track.topic, error
        )

    def _forward(self, record: Record, partition: int, added: Headers, on_report: OnReport | None) -> None:
        track, is_watched = self.track, False
        token = next(track.tokens)
        try:
            headers = [*header_pairs(record.headers), *added] if added else record.headers
            parts = (
                track.topic,
                record.value,
                record.key,
                partition,
                record.callback,
                record.timestamp,
                headers,
            )
            if on_report is None:
                self.sender.forward_unwatched(self.producer, track.ledger, *parts)
            else:
                track.watch = track.watch or Watch(track.ledger, successes=True)
                track.reports[token] = on_report
                is_watched = self.sender.forward_watched(self.producer, track.watch, token, *parts)
        finally:
            if on_report is not None and not is_watched:
                track.reports.pop(token, None)
                on_report(None)
        track.tally.add(partition, 1) if record.explicit is None else track.tally.add_explicit(partition)
