"""Connects to a cluster for one look at it."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from partitioners.errors import MetadataError
from partitioners.settings.names import split

TIMEOUT = 10.0


class Connection:
    """Holds a client's settings, and remembers why the brokers could not be reached."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        config = split(settings)[2]
        if not {"bootstrap.servers", "metadata.broker.list"} & config.keys():
            raise ValueError("no broker is given: use -b HOST:PORT, or the setting bootstrap.servers")
        self._errors: list[KafkaError] = []
        self.config = {"log_level": 0, **config, "allow.auto.create.topics": False, "error_cb": self._note}

    def partitions(self, client: Any, topic: str) -> int:
        with self.explaining(client):
            found = client.list_topics(topic, timeout=TIMEOUT).topics[topic]
        if found.error is not None:
            raise MetadataError(topic, found.error.code())
        return len(found.partitions)

    @contextlib.contextmanager
    def explaining(self, client: Any) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            client.poll(0)
            reason = (self._errors or [failure.args[0]])[-1]
            raise ConnectionError(f"cannot use the cluster: {reason.str()}") from failure

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._errors[:] = [error]
