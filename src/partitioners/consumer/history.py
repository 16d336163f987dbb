"""What `partitioners grow` records of a topic's growth, for groups that start later."""

import json
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from partitioners.consumer.options import Options, log
from partitioners.producer.lookups import connection_settings

TOPIC = "partitioners-growth"
_TIMEOUT = 10.0
_ABSENT = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError.TOPIC_AUTHORIZATION_FAILED)


@dataclass(frozen=True)
class Growth:
    #: The count before the topic first grew.
    first_count: int
    #: When it last grew, in Unix seconds.
    at: float


def entry(topic: str, topic_id: str, before: int, after: int) -> tuple[str, str]:
    """Return the key and value that record one growth."""
    value = {
        "version": 1,
        "topic": topic,
        "topic_id": topic_id,
        "from": before,
        "to": after,
        "at": int(time.time()),
    }
    return f"{topic}:{topic_id}:{before}", json.dumps(value)


def topic_id(topic: str, options: Options) -> str:
    """Return the id that tells a topic from an earlier one of its name, or "" on the embedded cluster."""
    admin = AdminClient(
        {**connection_settings(options.config), "log_level": 0, "allow.auto.create.topics": False}
    )
    cluster = admin.list_topics(topic, timeout=_TIMEOUT)
    if cluster.controller_id not in cluster.brokers:
        return ""
    return str(
        admin.describe_topics(TopicCollection([topic]), request_timeout=_TIMEOUT)[topic].result().topic_id
    )


def growth_of(topic: str, options: Options) -> Growth | None:
    if topic in options.grown_from:
        return Growth(options.grown_from[topic], time.time())
    config = {**connection_settings(options.config), "log_level": 0, "allow.auto.create.topics": False}
    entries = [found for found in _entries(config, options.group) if found.get("topic") == topic]
    if entries:
        # An earlier topic of the same name is another topic.
        current = topic_id(topic, options)
        entries = [found for found in entries if found.get("topic_id") == current]
    return Growth(min(e["from"] for e in entries), max(e["at"] for e in entries)) if entries else None


def _entries(config: Mapping[str, Any], group: str) -> list[dict[str, Any]]:
    reading = {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 10,
    }
    with closing(Consumer({**config, **reading})) as reader:
        error = reader.list_topics(TOPIC, _TIMEOUT).topics[TOPIC].error
        if error is None:
            reader.assign([TopicPartition(TOPIC, 0, OFFSET_BEGINNING)])
        entries = []
        while error is None:
            message = reader.poll(_TIMEOUT)
            error = KafkaError(KafkaError._TIMED_OUT) if message is None else message.error()
            if message is not None and error is None and (found := _parsed(message.value())):
                entries.append(found)
    if error.code() not in (KafkaError._PARTITION_EOF, *_ABSENT):
        raise KafkaException(error)
    if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        log.info("%s may not be read, so earlier growth is learned only from producers' headers", TOPIC)
    return entries


def _parsed(value: bytes | None) -> dict[str, Any] | None:
    try:
        found = json.loads(value or b"")
        return {**found, "from": int(found["from"]), "at": float(found["at"])}
    except (ValueError, TypeError, KeyError):
        return None
