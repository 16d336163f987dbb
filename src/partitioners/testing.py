"""A Kafka cluster inside the test process: librdkafka's own, which needs no Java and no Docker."""

import ctypes
import functools
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from confluent_kafka import cimpl

from partitioners._native import librdkafka
from partitioners.settings import values

__all__ = ["cluster"]

_MOST_PARTITIONS = 10_000
_MOST_BROKERS = 100
_PRODUCER = 0


@contextmanager
def cluster(topics: Mapping[str, int] | None = None, *, brokers: int = 3) -> Iterator[str]:
    """Start brokers on loopback with topics of these sizes, and yield their `bootstrap.servers`.

    ::

        with cluster({"orders": 12}) as bootstrap_servers:
            ...

    Any other topic appears on first use, with 4 partitions. A partition keeps only its last 5 MiB,
    there are no admin calls, and aborted transactions stay visible.
    """
    with closing(EmbeddedCluster(brokers)) as embedded:
        for topic, partitions in (topics or {}).items():
            embedded.create_topic(topic, partitions)
        yield embedded.bootstrap_servers


class EmbeddedCluster:
    """Binds librdkafka's `rdkafka_mock.h`, which confluent-kafka does not expose."""

    def __init__(self, brokers: int) -> None:
        self._brokers = values.integer("brokers", brokers, least=1, most=_MOST_BROKERS)
        library = self._library = _librdkafka()
        config = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(config, b"log_level", b"0", None, ctypes.c_size_t(0))
        problem = ctypes.create_string_buffer(512)
        self._client = ctypes.c_void_p(
            library.rd_kafka_new(_PRODUCER, config, problem, ctypes.c_size_t(len(problem)))
        )
        if not self._client:
            raise RuntimeError(f"cannot start the embedded cluster: {problem.value.decode()}")
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._client, self._brokers))
        if not self._cluster:
            library.rd_kafka_destroy(self._client)
            raise RuntimeError("cannot start the embedded cluster: it could not listen on loopback")
        self.bootstrap_servers: str = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()

    def create_topic(self, topic: str, partitions: int) -> None:
        if not isinstance(topic, str):
            raise TypeError(f"topic must be a str, not {type(topic).__name__}")
        count = values.integer(f"the size of topic {topic!r}", partitions, least=1, most=_MOST_PARTITIONS)
        if code := self.call("topic_create", topic.encode(), count, min(self._brokers, 3)):
            raise ValueError(f"cannot create topic {topic!r}: {cimpl.KafkaError(code).str()}")

    def call(self, function: str, *arguments: object) -> int:
        """Call `rd_kafka_mock_<function>` on this cluster."""
        return int(getattr(self._library, f"rd_kafka_mock_{function}")(self._cluster, *arguments))

    def close(self) -> None:
        self.call("cluster_destroy")
        self._library.rd_kafka_destroy(self._client)


@functools.cache
def _librdkafka() -> ctypes.CDLL:
    library = librdkafka.library()
    for function in ("rd_kafka_conf_new", "rd_kafka_new", "rd_kafka_mock_cluster_new"):
        getattr(library, function).restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library
