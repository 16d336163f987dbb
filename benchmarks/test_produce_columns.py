"""An Arrow table sent to the embedded cluster, delivery included."""

from functools import partial

import confluent_kafka

import partitioners
from benchmarks.tables import STOCK_SETTINGS, STOCK_WAYS, orders

OURS, FROM_LISTS = "`produce_columns`, Arrow, with delivery", "`produce_columns`, lists, with delivery"


def test_produce_columns(race):
    table = orders(200_000)
    with (
        partitioners.testing.cluster({"orders": 12}, brokers=1) as bootstrap,
        partitioners.Producer({"bootstrap.servers": bootstrap, "partitioner": "java"}) as ours,
        confluent_kafka.Producer({"bootstrap.servers": bootstrap} | STOCK_SETTINGS) as stock,
    ):
        contenders = {name: partial(way, stock, "orders", table) for name, way in STOCK_WAYS.items()}
        contenders[OURS] = partial(ours.produce_columns, "orders", key=table["key"], value=table["value"])
        contenders[FROM_LISTS] = partial(ours.produce_columns, "orders", **table.to_pydict())
        race.run(contenders, items=len(table), rounds=15)
    best = min(STOCK_WAYS, key=race.nanoseconds)
    race.compare(OURS, best, 3, reached=1.4)
    race.compare(FROM_LISTS, best)
