"""What `produce` costs its caller. Records are delivered to the embedded cluster between timings."""

from contextlib import contextmanager

import confluent_kafka
import pytest

import partitioners
from benchmarks.workloads import STRATEGIES, regional_keys, uuid_keys
from partitioners.moves.changes import Cut, rule_of
from partitioners.strategies import Placement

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


def produces_with_a_header(producer):
    def run():
        for key in KEYS:
            producer.produce("orders", key=key, value=VALUE, headers=[("id", key)])

    return run


def produces_and_polls(producer):
    def delivered(error, message):
        pass

    def run():
        for key in KEYS:
            producer.produce("orders", key=key, value=VALUE, on_delivery=delivered)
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
    race_stock(race, "`Producer.produce`, `java`", produces, 2.5)


@pytest.mark.parametrize("name", STRATEGIES)
def test_produce_with_other_strategies(race, name):
    keys = regional_keys(len(KEYS))
    race_stock(race, f"`Producer.produce`, {name}", lambda p: produces(p, keys), 2, STRATEGIES[name])


@pytest.mark.parametrize("name", ["consistent_random", "sarama", "murmur3", "kafkajs_legacy", "round_robin"])
def test_produce_as_other_clients(race, name):
    race_stock(race, f"`Producer.produce`, `{name}`", produces, 2, {"partitioner": name})


def test_managed(race):
    """The dearest steady state: after a change, with a fence owed to a partition that gets no record."""
    rule = rule_of(Placement({"partitioner": "java", "partitioner.partitions": 11}, 12))
    cut = Cut(base=None, change=None, rule=rule, topic_id="", after={0: 1}, fenced=[*range(12)])
    names = "`produce`, `managed`", "the same rule by name"
    with partitioners.testing.cluster({"orders": 12, "orders.placement": 2}, brokers=1) as bootstrap:
        shared = {"bootstrap.servers": bootstrap, "linger.ms": 5000}
        with (
            partitioners.Producer(shared | {"partitioner": "managed"}) as managed,
            partitioners.Producer(shared | rule["settings"]) as named,
        ):
            named.produce("orders.placement", cut.encode(), partition=0)
            named.flush()
            runs = dict(zip(names, map(produces, (managed, named)), strict=True))
            race.run(runs, items=len(KEYS), rounds=200, between=lambda: (managed.flush(), named.flush()))
    race.compare(*names, 0.95)


def test_produce_with_a_header(race):
    race_stock(race, "`produce` with a header", produces_with_a_header, 2)


def test_produce_with_a_callback(race):
    race_stock(race, "`produce` with a callback, then `poll(0)`", produces_and_polls, 1.4)


@pytest.mark.parametrize("size", [500, 5_000])
def test_produce_batch(race, size):
    race_stock(race, f"`produce_batch` of {size:,}, per record", produces_batches(size), 1.5)


def test_a_users_own_function(race):
    def choose(key, partitions):
        return key[0] % partitions

    def by_hand():
        for key in KEYS:
            stock.produce("orders", key=key, value=VALUE, partition=choose(key, 12))

    names = "`produce`, your own function", "calling it, and stock with `partition=`"
    with side_by_side({"partitioner": choose}) as (ours, stock, drain):
        race.run(
            dict(zip(names, [produces(ours), by_hand], strict=True)),
            items=len(KEYS),
            rounds=100,
            between=drain,
        )
    race.compare(*names, 1.3)


def test_one_record(race):
    def life(kind, settings):
        def run():
            with kind({"bootstrap.servers": bootstrap, **settings}) as producer:
                producer.produce("orders", key=KEYS[0], value=VALUE)

        return run

    names = "Construct, send one record, close", "stock, idempotent"
    with partitioners.testing.cluster({"orders": 12}) as bootstrap:
        lives = (
            life(partitioners.Producer, {"partitioner": "java"}),
            life(confluent_kafka.Producer, {"enable.idempotence": True}),
        )
        race.run(dict(zip(names, lives, strict=True)), items=1, rounds=10)
    race.compare(*names, 2)
