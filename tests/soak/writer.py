"""A managed producer in a process of its own, which sends rounds of records by one of the four ways."""

import asyncio
import contextlib
import faulthandler
import itertools
import json
import logging
import random
import signal
import sys
import time

import pyarrow as pa
from confluent_kafka import KafkaException

from partitioners import Producer
from partitioners.adapters import AIOProducer
from tests.soak import ledger

#: Each topic's records in a round.
ROUNDS = {"bulk": 20_000, "orders": 500}
LEASE = 15
_KEYS = [ledger.keys_of(lane) for lane in range(ledger.LANES)]
_IDLE = 0.05


def pairs(lane, records):
    return zip(
        map(_KEYS[lane].__getitem__, records[:, 2].tolist()), records.view("V12")[:, 0].tolist(), strict=True
    )


class Plain:
    def __init__(self, settings):
        self.failures = []
        reports = {
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: self.failures.append(error),
        }
        self.settings = settings | reports
        self.producer = Producer(self.settings)

    def send(self, topic, lane, records):
        self.queue(topic, lane, records)
        self.producer.flush()
        assert not self.failures, self.failures[:3]
        return ledger.ACKNOWLEDGED

    def queue(self, topic, lane, records):
        for key, value in pairs(lane, records):
            self.producer.produce(topic, value, key)

    def close(self):
        self.producer.close()


class Columns(Plain):
    def send(self, topic, lane, records):
        keys = pa.DictionaryArray.from_arrays(records[:, 2], _KEYS[lane])
        values = pa.Array.from_buffers(pa.binary(12), len(records), [None, pa.py_buffer(records)])
        self.producer.produce_columns(topic, key=keys, value=values)
        return ledger.ACKNOWLEDGED


class Transactions(Plain):
    """Aborts every seventh round."""

    def __init__(self, settings):
        super().__init__(
            settings | {"transactional.id": settings["client.id"], "transaction.timeout.ms": 20_000}
        )
        self.turns = itertools.count(1)
        _insist(self.producer.init_transactions)

    def send(self, topic, lane, records):
        try:
            return self.transact(topic, lane, records)
        except KafkaException as error:
            if not error.args[0].fatal():
                raise
            # The broker has ended a transaction that took too long, and fenced its producer.
            logging.warning("starting afresh after %s", error)
            self.producer.close(0)
            self.producer = Producer(self.settings)
            _insist(self.producer.init_transactions)
            return ledger.IN_DOUBT

    def transact(self, topic, lane, records):
        self.producer.begin_transaction()
        fate = ledger.ABORTED
        try:
            self.queue(topic, lane, records)
            if next(self.turns) % 7:
                _insist(self.producer.commit_transaction)
                return ledger.ACKNOWLEDGED
            self.producer.flush(0.1)  # so that the log has aborted records
        except KafkaException as error:
            if error.args[0].fatal():
                raise
            logging.warning("aborting after %s", error)
            fate = ledger.IN_DOUBT
        _insist(self.producer.abort_transaction)
        self.failures.clear()
        return fate


class Asyncio:
    def __init__(self, settings):
        self.runner = asyncio.Runner()
        self.producer = self.runner.run(self._build(settings))

    def send(self, topic, lane, records):
        return self.runner.run(self._send(topic, lane, records))

    def close(self):
        self.runner.run(self.producer.close())

    async def _build(self, settings):
        return AIOProducer(settings)

    async def _send(self, topic, lane, records):
        reports = [await self.producer.produce(topic, value, key) for key, value in pairs(lane, records)]
        for report in reports:
            await report
        return ledger.ACKNOWLEDGED


KINDS = {"produce": Plain, "produce_columns": Columns, "asyncio": Asyncio, "transactions": Transactions}


def _insist(step):
    while True:
        try:
            return step(30)
        except KafkaException as error:
            if not error.args[0].retriable():
                raise


def main(directory, name, kind, settings, seed):
    signals, chance = set(), random.Random(f"{seed} {name}")
    for number in (signal.SIGTERM, signal.SIGCONT):
        signal.signal(number, lambda number, _: signals.add(number))
    topics = {topic: ledger.Sent(directory, topic) for topic in ROUNDS}
    turns, by_kind = (
        ledger.numbers(f"{directory}/{name}.turns", 1),
        ledger.numbers(f"{directory}/{name}.sent", 4),
    )
    own = {"client.id": name, "partitioner": "managed", "linger.ms": 25, "partitioner.lease.ms": LEASE * 1000}
    with contextlib.closing(KINDS[kind](settings | own)) as writer:
        while signal.SIGTERM not in signals:
            topic, lane = chance.choice(list(topics)), chance.randrange(ledger.LANES)
            turns += 1
            with topics[topic].round(lane, ROUNDS[topic], seed) as records:
                if records is not None:
                    signals.discard(signal.SIGCONT)
                    started = time.monotonic()
                    fate = writer.send(topic, lane, records)
                    # What a producer had on its way when it froze past its lease keeps only its own order.
                    is_late = signal.SIGCONT in signals and time.monotonic() - started > LEASE * 2 / 3
                    topics[topic].settle(lane, records, fate, binds_later=not is_late)
                    by_kind[list(KINDS).index(kind)] += len(records) * (fate == ledger.ACKNOWLEDGED)
            if records is None:
                time.sleep(_IDLE)


if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR1)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    main(*json.loads(sys.argv[1]))
