"""One member of one of the soak's groups, in a process of its own."""

import asyncio
import contextlib
import faulthandler
import json
import logging
import signal
import sys
import time

import sqlalchemy as sa

from partitioners.consumer import KafkaStore, OrderedConsumer, SqlStore
from tests.soak import ledger, plants

#: Each group, with the topic whose records it gets. `audit` reads them in `derived`, where `relay` puts them.
GROUPS = {"plain": "bulk", "sql": "orders", "relay": "orders", "audit": "orders"}
PARKING = ("plain", "sql")
_INSERT = sa.text("INSERT INTO effects (records) VALUES (:records)")


class Handlers:
    def __init__(self, directory, group, plant):
        self.handled, self.plant = ledger.Handled(directory, group), plants.planted(plant, group)
        self.has_store = group in ("sql", "relay")

    def take(self, messages):
        values = b"".join([message.value() for message in messages])
        is_away, first, end = self.handled.troubles.tolist()
        if is_away:
            raise ConnectionError("the downstream is away")
        if end and any(first <= rank < end for *_, rank in ledger.RECORD.iter_unpack(values)):
            raise ValueError("this key fails")
        # A planted fault spoils what the store gets, or else what the handler marks.
        spoilt = self.plant(values)
        self.handled.take(values if self.has_store else spoilt)
        return spoilt

    def store(self, messages, connection):
        connection.execute(_INSERT, {"records": self.take(messages)})

    def relay(self, message, producer):
        for record in ledger.RECORD.iter_unpack(self.take([message])):
            producer.produce("derived", ledger.RECORD.pack(*record), message.key())

    async def audit(self, message):
        await asyncio.sleep(0)
        self.take([message])


def _store_in(database):
    """A store cannot be built while its database is down, and a supervisor would try again."""
    while True:
        with contextlib.suppress(sa.exc.OperationalError):
            return SqlStore(sa.create_engine(database, pool_size=6))
        time.sleep(1)


def consumer_for(group, handlers, settings, database):
    config = settings | {"group.id": group}
    classic = config | {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 1000}
    parking = {"park": f"{group}.parked", "park_retry": 5, "retries": 2}
    if group == "plain":
        cooperative = classic | {"partition.assignment.strategy": "cooperative-sticky"}
        return OrderedConsumer(cooperative, ["bulk"], handlers.take, workers=4, batch_size=500, **parking)
    if group == "sql":
        store = _store_in(database)
        config["group.protocol"] = "consumer"
        return OrderedConsumer(
            config, ["orders"], handlers.store, workers=4, batch_size=100, store=store, **parking
        )
    # A member with under five keys at work cannot tell an outage from bad records, and these two would stop.
    enduring = {"retries": 100}
    if group == "relay":
        store = KafkaStore({"partitioner": "managed", "partitioner.lease.ms": 15_000})
        return OrderedConsumer(classic, ["orders"], handlers.relay, store=store, **enduring)
    return OrderedConsumer(classic, ["derived"], handlers.audit, workers=200, **enduring)


def main(directory, group, settings, database, plant):
    consumer = consumer_for(group, Handlers(directory, group, plant), settings, database)
    signal.signal(signal.SIGUSR2, lambda *_: logging.warning("%s %s", consumer.health(), consumer.stats()))
    signal.signal(signal.SIGTERM, lambda *_: consumer.stop())
    ledger.say_started(directory)
    consumer.run()


if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR1)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    main(*json.loads(sys.argv[1]))
