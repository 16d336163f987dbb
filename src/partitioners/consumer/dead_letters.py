"""Writes the records that ran out of retries to the dead-letter topic."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from confluent_kafka import KafkaError, KafkaException, Message

from partitioners.consumer.options import Options, log
from partitioners.moves.fences import FENCE_HEADER
from partitioners.moves.marks import SWITCH_HEADER
from partitioners.producer import Producer
from partitioners.producer.ordering import against_idempotence
from partitioners.settings.client import connection_settings, number, producer_settings

_ORIGIN = "partitioners.origin."
_ERROR = "partitioners.error"
# A fence or a switch is about the record's place in its own topic.
_LEFT_OUT = (_ERROR, FENCE_HEADER, SWITCH_HEADER)
_LONGEST_ERROR = 1000
_SHARED = ("allow.auto.create.topics", "max.in.flight", "retry.backoff.", "log_level")
_DEFAULTS = {"allow.auto.create.topics": False, "message.timeout.ms": 120_000, "linger.ms": 0}
# The broker's limit decides, and a record must not be refused for the size of its neighbours.
_FORCED = {"partitioner": "java", "message.max.bytes": 1_000_000_000, "batch.num.messages": 1}
# The broker limits a record's size as compressed, so one that its own topic took may need as much again.
_STRONGEST = (
    {"compression.type": "zstd", "compression.level": 12},
    {"compression.type": "gzip", "compression.level": 9},
)
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)


class DeadLetters:
    def __init__(self, options: Options) -> None:
        self._topic = options.dead_letter or ""
        settings = _settings(options.config)
        is_chosen = "compression.type" in settings or "compression.codec" in settings
        self._settings = [settings, *([] if is_chosen else (settings | more for more in _STRONGEST))]
        self._producers: dict[int, Future[Producer]] = {}
        self._lock = threading.Lock()
        # In a thread, since with an oauth_cb the consumer's own client sleeps for a second too.
        self._opener = ThreadPoolExecutor(1, "partitioners-dead-letters")
        self._producer(0)

    def check_topic(self) -> None:
        """Raise now if the settings are wrong, or the topic is not there."""
        try:
            self._producer(0).result().prepare(self._topic)
        except Exception as error:
            error.add_note("This is about the consumer's dead_letter topic.")
            raise

    def send(self, messages: list[Message], cause: BaseException) -> None:
        """Return once the broker has acknowledged them all."""
        for message in messages:
            own, added = _headers(message, cause)
            error = self._try_each_codec(message, own + added)
            # Where the headers are the larger part, it is the topic's limit that is wrong.
            if error is not None and error.code() in _TOO_LARGE and _size(own, message) > _size(added):
                error = self._try_each_codec(message, own)
                if error is None:
                    text = (
                        "%s [%d] offset %d went to %s with no header of ours, for lack of room. It raised %r"
                    )
                    log.warning(
                        text, message.topic(), message.partition(), message.offset(), self._topic, cause
                    )
            if error is not None:
                problem = f"the dead_letter topic {self._topic!r} did not take a record: {error.str()}"
                if error.code() in _TOO_LARGE:
                    problem += ". Raise its max.message.bytes, or leave compression.type unset"
                raise KafkaException(KafkaError(error.code(), problem))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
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

    def _try_each_codec(self, message: Message, headers: list[tuple[str, Any]]) -> KafkaError | None:
        error = self._deliver(0, message, headers)
        for position in range(1, len(self._settings)):
            # A broker may lack a codec, and then the size is still the cause.
            if (
                error is not None
                and error.code() in _TOO_LARGE
                and not self._deliver(position, message, headers)
            ):
                return None
        return error

    def _deliver(self, position: int, message: Message, headers: list[tuple[str, Any]]) -> KafkaError | None:
        producer, reports = self._producer(position).result(), list[KafkaError | None]()
        producer.produce(
            self._topic,
            message.value(),
            message.key(),
            callback=lambda error, _: reports.append(error),
            headers=headers,
        )
        while not reports:
            producer.poll(0.02)
        return reports[0]


def _settings(config: Mapping[str, Any]) -> dict[str, Any]:
    shared = {name: value for name, value in config.items() if str(name).startswith(_SHARED)}
    given = connection_settings(config) | shared | producer_settings(config)
    # A dead letter counts as done once it is acknowledged, and belongs to no transaction.
    unwanted = [name for name in given if name.endswith("acks") and number(given[name]) == 0]
    for name in [*unwanted, "transactional.id", "on_delivery", "delivery.report.only.error"]:
        given.pop(name, None)
    # Each is acknowledged before its key's next is sent, so order does not rest on idempotence.
    idempotence = {"enable.idempotence": not against_idempotence(given)}
    return _DEFAULTS | idempotence | given | _FORCED


def _headers(message: Message, cause: BaseException) -> tuple[list[tuple[str, Any]], list[tuple[str, Any]]]:
    """Return the record's own headers, and those to add."""
    given: Any = message.headers() or []
    own, added = [(name, value) for name, value in given if name not in _LEFT_OUT], []
    # A dead letter that fails again keeps its first origin.
    if not any(name == _ORIGIN + "topic" for name, _ in own):
        origin = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
        origin["timestamp"] = message.timestamp()[1]
        added = [(_ORIGIN + name, str(value)) for name, value in origin.items()]
    error = f"{type(cause).__name__}: {cause}"[:_LONGEST_ERROR]
    return own, [*added, (_ERROR, error.encode(errors="backslashreplace"))]


def _size(headers: list[tuple[str, Any]], message: Message | None = None) -> int:
    record = 0 if message is None else len(message) + len(message.key() or b"")
    return record + sum(len(name) + len(value or b"") for name, value in headers)
