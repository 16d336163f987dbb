"""Exports producers' and consumers' figures. They are read at each scrape, so a record costs nothing more.

::

    partitioners.metrics.prometheus()  # every client of this process, present and future
    prometheus_client.start_http_server(9464, addr="127.0.0.1")

docs/monitoring.md lists the metrics.
"""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from partitioners.metrics.request import Request

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from prometheus_client import CollectorRegistry

__all__ = ["opentelemetry", "prometheus"]


def prometheus(
    *clients: object,
    name: str = "",
    keys: int = 0,
    max_partitions: int | None = None,
    registry: "CollectorRegistry | None" = None,
) -> None:
    """Export these clients through prometheus-client, or with none every client, present and future.

    Clients of one `name` are added together. At most `keys` different keys ever label each metric. A topic
    that is written gets at most `max_partitions` series, at first 128. A later call adds to the earlier ones.
    """
    request = Request.checked(clients, name, keys, max_partitions)
    with _needing("prometheus"):
        from partitioners.metrics.to_prometheus import book_for
    book_for(registry).add(request)


def opentelemetry(
    *clients: object,
    name: str = "",
    keys: int = 0,
    max_partitions: int | None = None,
    meter_provider: "MeterProvider | None" = None,
) -> None:
    """As `prometheus`, through OpenTelemetry. The global provider is the default, and may be set later."""
    request = Request.checked(clients, name, keys, max_partitions)
    with _needing("opentelemetry"):
        from partitioners.metrics.to_opentelemetry import book_for
    book_for(meter_provider).add(request)


@contextlib.contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        cure = f"pip install 'kafka-partitioners[{extra}]'"
        raise ImportError(f"metrics.{extra}() needs its extra: {cure}") from error
