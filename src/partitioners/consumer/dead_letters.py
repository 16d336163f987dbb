"""Writes the records that ran out of retries to the dead-letter topic."""

import threading
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message

from partitioners.consumer.options import Options
from partitioners.producer import Producer
from partitioners.producer.growth import SWITCH_HEADER
from partitioners.producer.lookups import connection_settings

_ORIGIN = "partitioners.origin."
_ERROR = "partitioners.error"
_LONGEST_ERROR = 1000


class DeadLetters:
    def __init__(self, options: Options) -> None:
        self._topic = options.dead_letter or ""
        settings: dict[str, Any] = {
            **connection_settings(options.config),
            "partitioner": "java",
            # The broker's limit decides. A record that was at the limit has more headers now.
            "message.max.bytes": 100 << 20,
            "compression.type": "lz4",
            "message.timeout.ms": 120_000,
            "linger.ms": 0,
        }
        self._producer = Producer(settings)
        try:
            self._producer.prepare(self._topic)
        except BaseException:
            self._producer.close()
            raise

    def send(self, messages: list[Message], cause: BaseException) -> None:
        """Return once the broker has acknowledged them all."""
        reports: list[KafkaError | None] = []
        all_in = threading.Event()

        def delivered(error: KafkaError | None, _: Message) -> None:
            reports.append(error)
            if len(reports) == len(messages):
                all_in.set()

        for message in messages:
            headers = _headers(message, cause)
            self._producer.produce(
                self._topic, message.value(), message.key(), callback=delivered, headers=headers
            )
        while not all_in.is_set():
            self._producer.poll(0.02)
        for error in filter(None, reports):
            raise KafkaException(error)

    def close(self) -> None:
        self._producer.purge()  # whatever is still unacknowledged stays uncommitted
        self._producer.close()


def _headers(message: Message, cause: BaseException) -> list[tuple[str, Any]]:
    given: Any = message.headers() or []
    headers = [(name, value) for name, value in given if name not in (_ERROR, SWITCH_HEADER)]
    # A dead letter that fails again keeps its first origin.
    if not any(name == _ORIGIN + "topic" for name, _ in headers):
        origin = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
        origin["timestamp"] = message.timestamp()[1]
        headers += [(_ORIGIN + name, str(value)) for name, value in origin.items()]
    error = f"{type(cause).__name__}: {cause}"[:_LONGEST_ERROR]
    return [*headers, (_ERROR, error.encode(errors="backslashreplace"))]
