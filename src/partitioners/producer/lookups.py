"""The requests that a producer makes about its topics."""

import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection, cimpl
from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType

from partitioners.producer.topic import Description, Reply

_ADMIN_TIMEOUT = 10.0
_POLICY_TIMEOUT = 5.0
_CANCEL_CHECK = 0.005
# What a second client needs to reach the cluster. The rest would repeat the user's callbacks,
# fence their transactions or start another embedded cluster.
_CONNECTION = (
    *("security.", "sasl.", "ssl.", "ssl_", "https.", "enable.ssl.", "enable.sasl.", "oauth"),
    *("socket.", "broker.", "api.version.", "client.", "plugin."),
    *("bootstrap.servers", "metadata.broker.list"),
)


def connection_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in config.items() if str(name).startswith(_CONNECTION)}


class Lookups:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self._connection = connection_settings(config)
        self._credentials: tuple[str, str] | None = None
        self._brokers = ""
        self._has_controller = False

    def set_sasl_credentials(self, username: str, password: str) -> None:
        self._credentials = username, password

    def partitions(self, producer: cimpl.Producer, topic: str, timeout: float) -> Reply:
        """Ask on the producer's own handle, which accepts only the partitions that it has seen itself."""
        try:
            cluster = cimpl.Producer.list_topics(producer, topic, timeout)
        except KafkaException as failure:
            return Reply(error=failure.args[0].code())
        except (RuntimeError, ValueError):  # a name that librdkafka cannot even send
            return Reply(error=KafkaError.TOPIC_EXCEPTION)
        self._brokers = ",".join(_address(b.host, b.port) for b in cluster.brokers.values()) or self._brokers
        self._has_controller = cluster.controller_id in cluster.brokers
        found = cluster.topics.get(topic)
        if found is None:
            return Reply(error=KafkaError.UNKNOWN_TOPIC_OR_PART)
        if found.error is not None:
            return Reply(error=found.error.code())
        count = len(found.partitions)
        if count == 0 or max(found.partitions) != count - 1:
            return Reply(error=KafkaError._PARTIAL)
        return Reply(count, frozenset(p.id for p in found.partitions.values() if p.leader < 0))

    def describe(
        self, topics: Collection[str], with_policy: Collection[str], cancelled: Callable[[], bool]
    ) -> dict[str, Description]:
        """Describe the topics that can be described, with an admin client that lasts for this call."""
        if not self._has_controller:  # admin calls would only time out, as on the embedded cluster
            return {}
        config = {**self._connection, "bootstrap.servers": self._brokers, "log_level": 0}
        config.pop("metadata.broker.list", None)
        if self._credentials:
            config["sasl.username"], config["sasl.password"] = self._credentials
        try:
            admin = AdminClient(config)
        except KafkaException:
            return {}
        futures = admin.describe_topics(TopicCollection(list(topics)), request_timeout=_ADMIN_TIMEOUT)
        policies: dict[str, Future[Any]] = {}
        if with_policy:
            resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in with_policy]
            asked = admin.describe_configs(resources, request_timeout=_POLICY_TIMEOUT)
            policies = {resource.name: future for resource, future in asked.items()}
        deadline = time.monotonic() + _ADMIN_TIMEOUT
        for future in [*futures.values(), *policies.values()]:
            while not (future.done() or cancelled() or time.monotonic() > deadline):
                time.sleep(_CANCEL_CHECK)
        found = {}
        for topic, future in futures.items():
            if described := _result(future):
                policy = (_result(policies.get(topic)) or {}).get("cleanup.policy")
                compacted = None if policy is None else "compact" in (policy.value or "")
                found[topic] = Description(str(described.topic_id), len(described.partitions), compacted)
        return found


def _result(future: Future[Any] | None) -> Any:
    return future.result() if future and future.done() and future.exception() is None else None


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
