"""Reads the high watermarks that a producer's own fences name, in a thread that starts with the first."""

import logging

from confluent_kafka import KafkaException

from partitioners.cluster import offsets, retry
from partitioners.cluster.side import SideClient
from partitioners.producer.notices import Notices
from partitioners.producer.switch import Switch
from partitioners.producer.worker import Worker

_STOP_WAIT = 1.0


class Fencer:
    def __init__(self, side: SideClient, switch: Switch, notices: Notices) -> None:
        self._side, self._switch, self._notices = side, switch, notices
        self._failures = 0
        self._worker = Worker("partitioners-fence", self._step, notices.on_failure)
        switch.on_unfenced = self._worker.wake

    def stop(self) -> None:
        """Its wait for the cluster ends when the side client is cancelled."""
        self._worker.stop()

    def join(self) -> None:
        self._worker.join(_STOP_WAIT)

    def _step(self) -> float | None:
        has_failed = False
        for topic, move in self._switch.unfenced.copy().items():
            try:
                ends = offsets.high_watermarks(self._side, topic, move.reach.sources)
            except KafkaException as error:
                has_failed = True
                if self._failures == 1 and not self._worker.stopped:
                    text = "topic %r: keys that move wait, because its ends cannot be read: %s"
                    self._notices.say(logging.WARNING, text, topic, error.args[0].str())
            else:
                self._switch.on_ends(topic, move, ends)
        self._failures = self._failures + 1 if has_failed else 0
        return retry.pause(self._failures) if has_failed else None
