"""Writes the records that ran out of retries to the dead-letter topic."""

from typing import Any, Self

from confluent_kafka import Message

from partitioners.consumer.couriers import TOO_LARGE, Courier, Letter
from partitioners.consumer.options import Options, log
from partitioners.moves.fences import FENCE_HEADER
from partitioners.moves.marks import SWITCH_HEADER

_ORIGIN = "partitioners.origin."
_ERROR = "partitioners.error"
# A fence or a switch is about the record's place in its own topic.
_LEFT_OUT = (_ERROR, FENCE_HEADER, SWITCH_HEADER)
_LONGEST_ERROR = 1000
# A record must not be refused for the size of its neighbours.
_ALONE = {"batch.num.messages": 1}


class DeadLetters:
    def __init__(self, options: Options) -> None:
        self._topic = options.dead_letter or ""
        self._courier = Courier(options.config, "dead_letter", self._topic, _ALONE)

    def check_topic(self) -> None:
        self._courier.check_topic()

    def send(self, messages: list[Message], cause: BaseException) -> None:
        """Return once the broker has acknowledged them all."""
        for message in messages:
            own, added = _headers(message, cause)
            error = self._courier.send(Letter(message.key(), message.value(), own + added))
            # Where the headers are the larger part, it is the topic's limit that is wrong.
            if error is not None and error.code() in TOO_LARGE and _size(own, message) > _size(added):
                error = self._courier.send(Letter(message.key(), message.value(), own))
                if error is None:
                    text = (
                        "%s [%d] offset %d went to %s with no header of ours, for lack of room. It raised %r"
                    )
                    log.warning(
                        text, message.topic(), message.partition(), message.offset(), self._topic, cause
                    )
            if error is not None:
                raise self._courier.refusal(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._courier.close()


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
