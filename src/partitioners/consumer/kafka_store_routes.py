"""Tells a worker whether its output can be placed, long before a transaction sends it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

from partitioners._native.send.route import Route
from partitioners.consumer.errors import StoreUnavailable
from partitioners.consumer.kafka_store_output import Output
from partitioners.errors import MetadataError
from partitioners.producer.producer import Producer, never_wait
from partitioners.settings.client import number_in


class Routes:
    """The output topics' routes, as the store's producer last gave them. Safe in any thread."""

    _wait_for: Callable[[str], object]

    def __init__(self, settings: Mapping[str, Any]) -> None:
        #: The size of the largest record that the producer takes.
        self.largest = min(
            number_in(settings, "message.max.bytes", 1_000_000),
            number_in(settings, "queue.buffering.max.kbytes", 1 << 20) << 10,
        )
        self._known: dict[str, Route] = {}
        self._fresh: set[str] = set()

    def use(self, producer: Producer) -> None:
        """From now on its `produce` raises `NoRouteYet` where `learn` would have to wait."""
        self._wait_for, self._fresh = never_wait(producer), set()

    def unknown(self, output: Output) -> set[str]:
        return {record.topic for record in output.records} - self._fresh

    def learn(self, topics: Iterable[str]) -> None:
        """It may wait for the cluster."""
        for topic in topics:
            fresh, wait_for = self._fresh, self._wait_for
            try:
                self._known[topic] = cast(Route, wait_for(topic))
                fresh.add(topic)
            except Exception as error:
                is_unreachable = isinstance(error, MetadataError) and error.reason == "unreachable"
                if is_unreachable or wait_for is not self._wait_for:
                    raise StoreUnavailable(str(error)) from error
                raise

    def check(self, output: Output) -> None:
        """Raise what sending it would. Its topics have been learned."""
        for topic, value, key, partition, _, headers in output.records:
            route = self._known[topic]
            try:
                if partition < 0:
                    route.locate(key, value, headers)
                elif partition >= route.partitions:
                    raise ValueError(f"topic {topic!r} has no partition {partition}, only {route.partitions}")
            except Exception:
                self._fresh.discard(topic)  # it may have changed since
                raise
