"""What one call asks to have exported."""

from collections.abc import Iterable
from typing import NamedTuple

from partitioners import census
from partitioners.errors import ConfigError
from partitioners.producer import Producer, stats
from partitioners.settings import values

_MOST_KEYS = 1000


class Labelling(NamedTuple):
    name: str
    keys: int


class Request(NamedTuple):
    #: With none, every client.
    entries: list[census.Entry]
    labelling: Labelling
    max_partitions: int | None

    @classmethod
    def checked(cls, clients: Iterable[object], name: object, keys: object, most: object) -> "Request":
        if not isinstance(name, str) or not name.isprintable():
            raise ConfigError(f"name must be printable text, not {values.quote(name)}")
        labelling = Labelling(name.strip(), values.integer("keys", keys, least=0, most=_MOST_KEYS))
        max_partitions = None if most is None else values.integer("max_partitions", most, least=1)
        return cls([_entry_of(client) for client in clients], labelling, max_partitions)


def _entry_of(client: object) -> census.Entry:
    # The asyncio producers, and OpenTelemetry's proxy, keep theirs there.
    producer = client if isinstance(client, Producer) else getattr(client, "_producer", None)
    if isinstance(producer, Producer):
        entry = stats.entry_of(producer)
        if entry is not None and not census.is_present(entry):
            raise RuntimeError(
                "this producer came through a fork. Create one in each worker, and export that"
            )
    else:
        from partitioners.consumer import OrderedConsumer, health_runs

        entry = health_runs.entry_of(client) if isinstance(client, OrderedConsumer) else None
    if entry is None:
        kind = f"{type(client).__module__}.{type(client).__name__}"
        raise TypeError(
            f"expected a producer or an OrderedConsumer of this package, not {kind}. Pass each as an "
            "argument of its own, or none to export all, including those that a framework builds"
        )
    return entry
