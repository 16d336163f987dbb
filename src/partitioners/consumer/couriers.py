"""Copies records to a topic of the consumer's own: its dead letters, or its parked records."""

import contextlib
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message

from partitioners.producer import Producer
from partitioners.producer.ordering import against_idempotence
from partitioners.settings.client import connection_settings, number, producer_settings

TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_SHARED = ("allow.auto.create.topics", "max.in.flight", "retry.backoff.", "log_level")
_DEFAULTS = {"allow.auto.create.topics": False, "message.timeout.ms": 120_000, "linger.ms": 0}
# The broker's limit decides.
_FORCED = {"partitioner": "java", "message.max.bytes": 1_000_000_000}
# The broker limits a record's size as compressed, so one that its own topic took may need as much again.
_STRONGEST = (
    {"compression.type": "zstd", "compression.level": 12},
    {"compression.type": "gzip", "compression.level": 9},
)


class Letter(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, Any]]


class Courier:
    """Safe to share between threads. `option` is the consumer's, which names the topic."""

    def __init__(
        self, config: Mapping[str, Any], option: str, topic: str, forced: Mapping[str, Any], **where: Any
    ) -> None:
        #: Set it to end the waits for the broker.
        self.is_cancelled = False
        self._option, self._topic, self._where = option, topic, where
        settings = _settings(config) | dict(forced)
        is_chosen = "compression.type" in settings or "compression.codec" in settings
        self._settings = [settings, *([] if is_chosen else (settings | more for more in _STRONGEST))]
        self._producers: dict[int, Future[Producer]] = {}
        self._lock = threading.Lock()
        # In a thread, since with an oauth_cb the consumer's own client sleeps for a second too.
        self._opener = ThreadPoolExecutor(1, "partitioners-courier")
        self._producer(0)

    def check_topic(self) -> None:
        """Raise now if the settings are wrong, or the topic is not there."""
        try:
            self._producer(0).result().prepare(self._topic)
        except Exception as error:
            error.add_note(f"This is about the consumer's {self._option} topic.")
            raise

    def send(self, letter: Letter) -> KafkaError | None:
        """Wait for the broker's answer. A record that is too large is tried with each codec."""
        error = self._deliver(0, [letter])[0][0]
        for position in range(1, len(self._settings)):
            # A broker may lack a codec, and then the size is still the cause.
            if (
                error is not None
                and error.code() in TOO_LARGE
                and not self._deliver(position, [letter])[0][0]
            ):
                return None
        return error

    def send_together(self, letters: Sequence[Letter]) -> int:
        """Return how many of the first ones were stored, and in this order."""
        previous = -1
        for place, (error, offset) in enumerate(self._deliver(0, letters)):
            if error is not None or offset <= previous:
                return place
            previous = offset
        return len(letters)

    def refusal(self, error: KafkaError) -> KafkaException:
        problem = f"the {self._option} topic {self._topic!r} did not take a record: {error.str()}"
        if error.code() in TOO_LARGE:
            problem += ". Raise its max.message.bytes, or leave compression.type unset"
        return KafkaException(KafkaError(error.code(), problem))

    def close(self) -> None:
        self._opener.shutdown()
        for opened in self._producers.values():
            if opened.exception() is None:
                opened.result().purge()  # whatever is still unacknowledged stays uncommitted
                opened.result().close()

    def _producer(self, position: int) -> Future[Producer]:
        with self._lock:
            if position not in self._producers:
                self._producers[position] = self._opener.submit(Producer, self._settings[position])
            return self._producers[position]

    def _deliver(self, position: int, letters: Sequence[Letter]) -> list[tuple[KafkaError | None, int]]:
        """Return each one's error and offset."""
        producer, reports = self._producer(position).result(), dict[int, tuple[KafkaError | None, int]]()
        sent = 0
        with contextlib.suppress(*[BufferError] * (len(letters) > 1)):  # the rest count as not stored
            for key, value, headers in letters:

                def on_report(error: KafkaError | None, message: Message, place: int = sent) -> None:
                    reports[place] = error, -1 if error else message.offset() or 0

                producer.produce(self._topic, value, key, callback=on_report, headers=headers, **self._where)
                sent += 1
        while len(reports) < sent and not self.is_cancelled:
            producer.poll(0.02)
        unsent = KafkaError(KafkaError._PURGE_QUEUE), -1
        return [reports.get(place, unsent) for place in range(len(letters))]


def _settings(config: Mapping[str, Any]) -> dict[str, Any]:
    shared = {name: value for name, value in config.items() if str(name).startswith(_SHARED)}
    given = connection_settings(config) | shared | producer_settings(config)
    # A copy counts as done once it is acknowledged, and belongs to no transaction.
    unwanted = [name for name in given if name.endswith("acks") and number(given[name]) == 0]
    for name in [*unwanted, "transactional.id", "on_delivery", "delivery.report.only.error"]:
        given.pop(name, None)
    # Each is acknowledged before its key's next is sent, or is checked, so order does not rest on this.
    idempotence = {"enable.idempotence": not against_idempotence(given)}
    return _DEFAULTS | idempotence | given | _FORCED
