"""The consumer's checked settings."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message

from partitioners._native.rules.fields import Field
from partitioners.cluster.tokens import sharing_tokens
from partitioners.consumer.repeats import Repeats
from partitioners.consumer.stores import Store
from partitioners.errors import ConfigError
from partitioners.settings import values
from partitioners.settings.client import producer_settings, word

log = logging.getLogger("partitioners.consumer")

OWN_DEAD_LETTERS = "a consumer of its own dead_letter topic would never finish: use until_end=True"
_RESETS = {
    **dict.fromkeys(["earliest", "smallest", "beginning"], "earliest"),
    **dict.fromkeys(["latest", "largest", "end"], "latest"),
    **dict.fromkeys(["error", "none"], "error"),
}
_DEFAULTS = {
    # A paused partition resumes only after the fetch that is under way, and a full prefetch queue backs off.
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 20,
    "queued.max.messages.kbytes": 16384,
    # How soon the group finds new partitions.
    "topic.metadata.refresh.interval.ms": 10_000,
}


@dataclass(frozen=True)
class Options:
    config: dict[str, Any]
    topics: list[str]
    handler: Callable[..., Any]
    workers: int
    #: None where a partition is one lane.
    order: Field | None
    batch_size: int | None
    commits_first: bool
    batch_wait: float
    is_async: bool
    #: Puts the deserialized key and value in a message. An `async` handler has that built in.
    decode: Callable[[Message], None] | None
    retries: int
    backoff: float
    max_backoff: float
    handler_timeout: float | None
    max_rate: float | None
    dead_letter: str | None
    park: str | None
    park_retry: float
    store: Store | None
    dedupe: Field | None
    max_records: int
    max_bytes: int
    commit_interval: float
    drain_timeout: float
    #: `max.poll.interval.ms`, in seconds.
    max_poll: float
    settling_time: float
    grown_from: Mapping[str, int]
    loop: asyncio.AbstractEventLoop | None
    on_assign: Callable[..., object] | None
    on_revoke: Callable[..., object] | None
    on_error: Callable[[BaseException, Message | None], object] | None
    _repeats: Repeats = field(default_factory=Repeats)

    @property
    def group(self) -> str:
        return str(self.config["group.id"])

    @property
    def reset(self) -> str:
        return self.given_reset or "earliest"

    @property
    def given_reset(self) -> str | None:
        return _RESETS.get(word(self.config.get("auto.offset.reset", "")))

    @property
    def is_kip_848(self) -> bool:
        return word(self.config.get("group.protocol")) == "consumer"

    @property
    def is_incremental(self) -> bool:
        return (
            self.is_kip_848 or word(self.config.get("partition.assignment.strategy")) == "cooperative-sticky"
        )

    def client_config(self) -> dict[str, Any]:
        # We choose each starting offset ourselves, and each new one where the log no longer holds it.
        ours = {
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "enable.partition.eof": True,
        }
        unused = producer_settings(self.config)  # they are for dead letters
        own = {name: value for name, value in self.config.items() if name not in unused}
        return _DEFAULTS | own | ours | {"enable.auto.commit": False, "enable.auto.offset.store": False}

    def on_client_error(self, error: KafkaError) -> None:
        self.report(KafkaException(error))
        if callback := self.config.get("error_cb"):
            callback(error)

    def report(self, error: BaseException, message: Message | None = None) -> None:
        if message is None:
            line: str | None = f"{type(error).__name__}: {error}"
            if line and isinstance(error, KafkaException):
                line = self._repeats.admit(line, time.monotonic())
            if line:
                log.warning("%s", line)
        else:
            log.warning(
                "%s [%s] offset %s: %r", message.topic(), message.partition(), message.offset(), error
            )
        self.tell(error, message)

    def tell(self, error: BaseException, message: Message | None) -> None:
        try:
            if self.on_error:
                self.on_error(error, message)
        except Exception:
            log.exception("on_error raised")


def checked_config(given: Mapping[str, Any]) -> dict[str, Any]:
    config = {name: value for name, value in given.items() if value is not None}
    config |= config.pop("default.topic.config", {})
    if not str(config.get("group.id", "")).strip():
        raise ConfigError("OrderedConsumer needs the setting group.id")
    for name in ("enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"):
        if word(config.pop(name, False)) not in ("false", "f", "0"):
            raise ConfigError(
                f"{name} would commit records that are not finished. Remove it: OrderedConsumer commits"
            )
    if word(config.get("isolation.level", "read_committed")) != "read_committed":
        raise ConfigError("isolation.level must be read_committed, or aborted records would be handled")
    if word(config.get("auto.offset.reset", "earliest")) not in _RESETS:
        raise ConfigError("auto.offset.reset must be earliest, latest or error")
    return sharing_tokens(config)


def seconds(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number < 1e9:
        raise ConfigError(f"{name} must be a number of seconds, not {values.quote(value)}")
    return number


def positive(name: str, value: Any) -> float | None:
    """For a limit, which None lifts."""
    try:
        number = None if value is None else float(value)
    except (TypeError, ValueError):
        number = math.nan
    if number is not None and not 1e-6 <= number < 1e9:
        raise ConfigError(f"{name} must be a number above 0, or None, not {values.quote(value)}")
    return number
