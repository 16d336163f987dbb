"""What `produce` costs its caller. Records are delivered to the embedded cluster between timings."""

from contextlib import contextmanager

import confluent_kafka
import pytest

import partitioners
from benchmarks.workloads import STRATEGIES, regional_keys, uuid_keys

KEYS = uuid_keys(5_000)
VALUE = bytes(100)
STOCK = "stock, `murmur2_random`"


@contextmanager
def side_by_side(settings):
    """Yield our producer and the stock one, connected and idempotent alike, and a function to drain them."""
    with partitioners.testing.cluster({"orders": 12}, brokers=1) as bootstrap:
        # Nothing is sent until the flush, so that the broker threads do not compete with the timed loop.
        shared = {"bootstrap.servers": bootstrap, "enable.idempotence": True, "linger.ms": 5000}
        with (
            partitioners.Producer(shared | settings) as ours,
            confluent_kafka.Producer(shared | {"partitioner": "murmur2_random"}) as stock,
        ):
            yield ours, stock, lambda: (ours.flush(), stock.flush())


def produces(producer, keys=KEYS):
    def run():
        for key in keys:
            producer.produce("orders", key=key, value=VALUE)

    return run


def produces_and_polls(producer):
    def delivered(error, message):
        pass

    def run():
        for key in KEYS:
            producer.produce("orders", key=key, value=VALUE, headers=[("id", key)], on_delivery=delivered)
            producer.poll(0)

    return run


def produces_batches(size):
    def workload(producer):
        messages = [{"key": key, "value": VALUE} for key in KEYS]
        batches = [messages[start : start + size] for start in range(0, len(messages), size)]
        return lambda: [producer.produce_batch("orders", batch) for batch in batches]

    return workload


def race_stock(race, name, workload, target=None, settings=None):
    with side_by_side(settings or {"partitioner": "java"}) as (ours, stock, drain):
        race.run({name: workload(ours), STOCK: workload(stock)}, items=len(KEYS), rounds=100, between=drain)
    race.compare(name, STOCK, target)


def test_produce(race):
    race_stock(race, "`Producer.produce`, `java`", produces, 1)


@pytest.mark.parametrize("name", STRATEGIES)
def test_produce_with_other_strategies(race, name):
    keys = regional_keys(len(KEYS))
    race_stock(race, f"`Producer.produce`, {name}", lambda p: produces(p, keys), 0.91, STRATEGIES[name])


def test_produce_with_everything(race):
    race_stock(race, "`produce` with a header and a callback, then `poll(0)`", produces_and_polls)


@pytest.mark.parametrize("size", [500, 5_000])
def test_produce_batch(race, size):
    race_stock(race, f"`produce_batch` of {size:,}, per record", produces_batches(size))
