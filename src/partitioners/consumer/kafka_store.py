"""The store whose effects are Kafka records: a handler's output commits in one transaction with its input."""

import asyncio
import contextlib
import itertools
import uuid
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from confluent_kafka import Message

from partitioners._native.rules.fields import Field
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import Revoked
from partitioners.consumer.kafka_store_outbox import Outbox
from partitioners.consumer.kafka_store_output import Output
from partitioners.consumer.partition import Partition
from partitioners.consumer.stores import Claim
from partitioners.errors import ConfigError
from partitioners.settings.client import connection_settings, is_true, servers
from partitioners.strategies.settings import Settings

_DEFAULTS = {
    # Readers, and the partitions' next owner, wait this long for a dead process's open transaction.
    "transaction.timeout.ms": 10_000,
    # A transaction is refused until the markers of the one before are written, which takes milliseconds.
    "retry.backoff.ms": 10,
    # Offsets that wait for a dead coordinator look for the new one only when some connection opens or closes.
    "connections.max.idle.ms": 30_000,
    "allow.auto.create.topics": False,
}


class KafkaStore:
    """Exactly once from Kafka to Kafka. The handler gets `(message, producer)`.

    ::

        def handler(message, producer):
            producer.produce("payments", charge(message.value()), message.key())

        OrderedConsumer(config, ["orders"], handler, store=KafkaStore({"partitioner": "java"})).run()

    `producer_config` is a `Producer`'s. Unless it names brokers, it takes the consumer's connection settings.
    """

    def __init__(self, producer_config: Mapping[str, Any]) -> None:
        if not isinstance(producer_config, Mapping):
            raise ConfigError('KafkaStore takes a producer\'s settings, such as {"partitioner": "java"}')
        self._config = {name: value for name, value in producer_config.items() if value is not None}
        Settings(self._config)
        if "on_delivery" in self._config:
            raise ConfigError(
                "KafkaStore takes no on_delivery, since a delivered record may still be aborted. "
                "Use the consumer's on_commit"
            )
        if is_true("enable.idempotence", self._config.get("enable.idempotence")) is False:
            raise ConfigError("KafkaStore's transactions need idempotence: remove enable.idempotence=false")
        self.has_own_id = bool(self._config.get("transactional.id"))
        #: For each assigned partition, by its epoch. The connection that has the partition keeps its entry.
        self.outboxes: dict[int, Outbox] = {}
        self._epochs = itertools.count(1)

    def producer_settings(self, consumer: Mapping[str, Any]) -> dict[str, Any]:
        shared = {} if servers(self._config) else connection_settings(consumer)
        shared.pop("socket.timeout.ms", None)  # librdkafka refuses one beyond the transaction's timeout
        shared |= {name: consumer[name] for name in ("log_level", "logger") if name in consumer}
        # The group fences zombies (KIP-447), so the id only has to differ from every live process's.
        member = consumer.get("group.instance.id") or uuid.uuid4().hex
        named = {} if self.has_own_id else {"transactional.id": f"{consumer['group.id']}:{member}"}
        return _DEFAULTS | shared | self._config | named

    def check(self, *, is_async: bool, dedupes: bool) -> None:
        if dedupes:
            raise ConfigError("KafkaStore has nowhere to remember ids, so dedupe needs SqlStore")

    def running(self, loop: object) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def checkpoints(self, group: str, topic: str, topic_id: str = "") -> dict[int, Checkpoint | None]:
        """The group's own commits are all that there is."""
        return {}

    def claim(self, group: str, topic: str, number: int, start: Checkpoint, topic_id: str = "") -> Claim:
        return Claim(next(self._epochs), start, [], None)

    def handle(
        self,
        group: str,
        partition: Partition,
        messages: list[Message],
        dedupe: Field | None,
        handler: Callable[[list[Message], Any], None],
    ) -> None:
        outbox = self._outbox(partition)
        with outbox.attempt(partition, messages) as output:
            handler(messages, output)
        outbox.routes.learn(outbox.routes.unknown(output))
        outbox.keep(partition, output)

    async def handle_async(
        self,
        group: str,
        partition: Partition,
        messages: list[Message],
        dedupe: Field | None,
        handler: Callable[[list[Message], Output], Awaitable[None]],
    ) -> None:
        outbox = self._outbox(partition)
        with outbox.attempt(partition, messages) as output:
            await handler(messages, output)
        if unknown := outbox.routes.unknown(output):
            await asyncio.to_thread(outbox.routes.learn, unknown)
        outbox.keep(partition, output)

    def save(self, group: str, partition: Partition, checkpoint: Checkpoint) -> None:
        """There are no marks to forget."""

    def restart(self, group: str, partition: Partition, start: Checkpoint, cut: int, topic_id: str) -> int:
        self._outbox(partition).restart(start)
        return partition.epoch

    def _outbox(self, partition: Partition) -> Outbox:
        if (outbox := self.outboxes.get(partition.epoch)) is None:
            raise Revoked
        return outbox
