"""What goes on between the user's calls: held records leave, and failures that nobody will see are logged."""

import logging
import math
import time
import weakref

from confluent_kafka import KafkaError, cimpl

from partitioners._native.send.link import Link
from partitioners._native.send.sender import Sender
from partitioners._native.send.users import Phase
from partitioners.cluster import retry
from partitioners.producer.notices import Notices
from partitioners.producer.switch import Switch
from partitioners.producer.watcher import Watcher
from partitioners.producer.worker import Worker

_FIRST_LOOK, _SLOWEST_LOOK = 0.001, 0.02
_WHILE_IDLE = 1.0
_LOG_EVERY = 10.0


class Keeper:
    def __init__(
        self,
        producer: cimpl.Producer,
        sender: Sender,
        watcher: Watcher,
        switch: Switch,
        link: Link,
        notices: Notices,
    ) -> None:
        self._producer = weakref.ref(producer)
        self._sender, self._switch, self._link, self._notices = sender, switch, link, notices
        self._watcher = watcher
        self._looks = self._unseen = self._failures = 0
        self._failed: dict[str, int] = {}
        self._logged_at = -math.inf
        self._worker = Worker("partitioners-keep", self._step, notices.on_failure)
        switch.on_wait = self._worker.poke
        self._worker.start()

    def stop(self) -> None:
        self._worker.stop()
        self._worker.join()

    @property
    def has_unseen(self) -> bool:
        return self._link.unseen != self._unseen

    def log_unseen(self) -> None:
        self._unseen, self._logged_at = self._link.unseen, time.monotonic()
        for topic, ledger in self._link.by_topic().items():
            count, code = ledger.take_unseen()
            if count:
                text = "%d record(s) for topic %r were not delivered, and no callback will hear of it: %s"
                self._notices.say(logging.ERROR, text, count, topic, KafkaError(code).str())

    def _refresh_failing_topics(self) -> None:
        """With no topic ids, records that time out are the only sign that a topic has become smaller."""
        self._failures = self._link.failures
        for topic, ledger in self._link.by_topic().items():
            before, self._failed[topic] = self._failed.get(topic, 0), ledger.failed()
            if self._failed[topic] != before:
                self._watcher.refresh_soon(topic)

    def _step(self) -> float:
        if self._link.failures != self._failures:
            self._refresh_failing_topics()
        if self.has_unseen and time.monotonic() - self._logged_at >= _LOG_EVERY:
            self.log_unseen()
        if self._switch.waiting and (producer := self._producer()) is not None:
            try:
                self._sender.users.use(self._switch.advance, self._sender, producer)
            except RuntimeError:
                if self._sender.users.current < Phase.SEALED:  # after which `close` advances
                    raise
        self._looks = self._looks + 1 if self._switch.waiting else 0
        return retry.pause(self._looks, _SLOWEST_LOOK, _FIRST_LOOK) if self._looks else _WHILE_IDLE
