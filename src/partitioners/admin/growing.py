"""Grows a live topic, and records that for groups that start later."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewPartitions, NewTopic

from partitioners.analysis.connecting import PATIENCE, client_config
from partitioners.analysis.growing import Growth
from partitioners.cluster import topics
from partitioners.cluster.side import SideClient, required
from partitioners.moves import history, safety
from partitioners.producer import Producer
from partitioners.settings.client import connection_settings

log = logging.getLogger("partitioners")
_USUAL_REPLICAS = 3
_TIMEOUT = 30.0


def grow(growth: Growth, settings: Mapping[str, Any], *, force: bool = False, consent: bool = False) -> bool:
    """Carry a plan out. Return whether it was recorded for later groups, which `force` can do without.

    A growth that moves keys between the old partitions needs `force`, or `consent` to its `order_not_kept`.
    For a managed topic, use `apply`.
    """
    if growth.moves_between_old and not (force or consent):
        raise safety.needs_consent(growth.strategy, growth.before, growth.after)
    config, is_recorded = client_config(settings), True
    with SideClient(config) as side:
        with side.explaining():
            data = topics.existing(side, growth.topic, PATIENCE)
        # First, since a record of a growth that then fails does no harm.
        try:
            _make_history(side, growth.topic, data)
            _record(growth, config)
        except KafkaException as error:
            if not force:
                raise ValueError(
                    f"the topic was not grown, because {history.TOPIC!r} cannot be written: "
                    f"{error.args[0].str()}. Mend that, or pass --force and give later groups grown_from"
                ) from error
            is_recorded = False
        add_partitions(side, growth.topic, growth.after)
    return is_recorded


def add_partitions(side: SideClient, topic: str, count: int) -> None:
    asked = side.admin().create_partitions(
        [NewPartitions(topic, count)], request_timeout=_TIMEOUT, operation_timeout=_TIMEOUT - PATIENCE
    )
    required(side.results(asked, _TIMEOUT))


def create_topic(side: SideClient, request: NewTopic) -> None:
    """Another tool may have just made it."""
    asked = side.admin().create_topics([request], request_timeout=PATIENCE)
    error = side.results(asked, PATIENCE)[request.topic]
    if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
        raise error


def _make_history(side: SideClient, topic: str, data: topics.Reply) -> None:
    found = topics.partitions(side, history.TOPIC, PATIENCE)
    if found.error is None:
        if found.replicas < data.replicas:
            text = "%s has %d replicas, and %s has %d. Raise it with kafka-reassign-partitions.sh"
            log.warning(text, history.TOPIC, found.replicas, topic, data.replicas)
        return
    # Every topic shares it, so the first to grow must not leave it weaker than the others.
    replicas = max(data.replicas, min(data.brokers, _USUAL_REPLICAS))
    create_topic(side, NewTopic(history.TOPIC, 1, replicas, config={"cleanup.policy": "compact"}))


def _record(growth: Growth, config: Mapping[str, Any]) -> None:
    key, value = history.entry(growth.topic, growth.topic_id, growth.before, growth.after, time.time())
    own = {
        "partitioner": "single",
        "log_level": 0,
        "message.timeout.ms": int(_TIMEOUT * 1000),
        "allow.auto.create.topics": False,
    }
    # Some clusters grant idempotence separately.
    own |= {name: value for name, value in config.items() if name == "enable.idempotence"}
    reports: list[KafkaError | None] = []
    with Producer(connection_settings(config) | own) as producer:
        producer.produce(history.TOPIC, value, key, on_delivery=lambda error, _: reports.append(error))
    if reports[0] is not None:
        raise KafkaException(reports[0])
