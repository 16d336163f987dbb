"""Gets a producer's records out, held ones included, or fails them."""

import logging
import math
import time

from confluent_kafka import cimpl

from partitioners._native.send.events import LONGEST_CALL, Events
from partitioners._native.send.link import Link
from partitioners._native.send.sender import Sender
from partitioners._native.send.users import Phase
from partitioners.producer.notices import Notices
from partitioners.producer.switch import Switch

# While records are held, a flush looks this often at whether they have gone.
_WHILE_HOLDING = 0.005
# How long librdkafka's threads may take to give up what they have.
_PURGE_WAIT = 0.25


class Drain:
    def __init__(self, sender: Sender, events: Events, switch: Switch, link: Link, notices: Notices) -> None:
        self._sender, self._events, self._switch = sender, events, switch
        self._link, self._notices, self._users = link, notices, sender.users

    def undelivered(self) -> int:
        """Return how many records are held, queued or in flight, whether or not reports have been served."""
        return self._switch.room.records + self._link.backlog()

    def undelivered_topics(self) -> str:
        """Name the first few, for a message."""
        names = [name for name, ledger in self._link.by_topic().items() if ledger.backlog()]
        return ", ".join(map(repr, list(dict.fromkeys([*names, *self._switch.waiting.copy()]))[:5]))

    def length(self, producer: cimpl.Producer) -> int:
        """Return what `len` gives: also the reports and events that wait for a poll."""
        ours = self._switch.room.records + len(self._events.failed)
        return ours + self._users.unless_closed(cimpl.Producer.__len__, producer)

    def advance(self, producer: cimpl.Producer) -> None:
        if self._switch.waiting:
            self._users.use(self._switch.advance, self._sender, producer)

    def flush(self, producer: cimpl.Producer, timeout: float) -> int:
        deadline, room = math.inf if timeout < 0 else time.monotonic() + timeout, self._switch.room
        while True:
            self.advance(producer)
            left, was_holding, released = max(deadline - time.monotonic(), 0), room.records, room.released
            wait = min(left, _WHILE_HOLDING if was_holding else LONGEST_CALL)
            queued = self._events.serve(cimpl.Producer.flush, producer, wait)
            if not (queued or was_holding or room.records or room.released != released):
                return 0
            if left == 0 or (self._users.current >= Phase.SEALED and not self._users.is_here()):
                return self.length(producer)

    def fail_the_rest(self, producer: cimpl.Producer) -> int:
        """Purge what is undelivered, run every callback even if one raises, and return how many failed."""
        held, failed_before = self._switch.room.records, self._failed()
        self._switch.purge()
        if self._link.backlog():
            cimpl.Producer.purge(producer)
        deadline = time.monotonic() + _PURGE_WAIT
        while self.length(producer):
            try:
                if (
                    not self._events.serve(cimpl.Producer.poll, producer, 0.002)
                    and time.monotonic() > deadline
                ):
                    break
            except Exception as error:
                self._notices.say(
                    logging.ERROR, "a callback raised while the producer closed: %s", repr(error)
                )
            if not self._link.backlog() and not self._events.failed and time.monotonic() > deadline:
                break  # only events are left, which an outage never runs out of
        return held + self._link.backlog() + self._failed() - failed_before

    def _failed(self) -> int:
        return sum(ledger.failed() for ledger in self._link.by_topic().values())
