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
from confluent_kafka import KafkaError, KafkaException

from partitioners import Producer
from partitioners.adapters import AIOProducer
from tests.soak import ledger

#: Each topic's records in a round.
ROUNDS = {"bulk": 20_000, "orders": 500}
LEASE = 15
_KEYS = [ledger.keys_of(lane) for lane in range(ledger.LANES)]
_IDLE = 0.05
# How the broker says that it has ended a transaction that took too long.
_TIMED_OUT = {
    KafkaError._FENCED,
    KafkaError.PRODUCER_FENCED,
    KafkaError.INVALID_PRODUCER_EPOCH,
    KafkaError.INVALID_TXN_STATE,
}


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
    def placement(self, topic):
        return self.producer.stats()["topics"].get(topic, {}).get("placement")

    def send(self, topic, lane, records):
        keys = pa.DictionaryArray.from_arrays(records[:, 2], _KEYS[lane])
        values = pa.Array.from_buffers(pa.binary(12), len(records), [None, pa.py_buffer(records)])
        before = self.placement(topic)
        self.producer.produce_columns(topic, key=keys, value=values)
        self.diary.backfills_across_changes += before not in (None, self.placement(topic))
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
            if not (error.args[0].fatal() and error.args[0].code() in _TIMED_OUT):
                raise
            logging.warning("starting afresh after %s", error)
            self.producer.close(0)
            self.producer = Producer(self.settings)
            _insist(self.producer.init_transactions)
            return ledger.IN_DOUBT

    def transact(self, topic, lane, records):
        self.producer.begin_transaction()
        try:
            self.queue(topic, lane, records)
            if next(self.turns) % 7:
                _insist(self.producer.commit_transaction)
                return ledger.ACKNOWLEDGED
            self.producer.flush(10)  # so that the log has aborted records
        except KafkaException as error:
            if error.args[0].fatal():
                raise
            logging.warning("aborting after %s", error)
        _insist(self.producer.abort_transaction)
        self.failures.clear()
        return ledger.ABORTED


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
    stops, chance = [], random.Random(f"{seed} {name}")
    signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
    topics, diary = {topic: ledger.Sent(directory, topic) for topic in ROUNDS}, ledger.Diary(directory, name)
    own = {"client.id": name, "partitioner": "managed", "partitioner.lease.ms": LEASE * 1000, "linger.ms": 25}
    # Java's wait. A first lease cannot be written until a frozen broker is out of the in-sync replicas.
    own["partitioner.max.block.ms"] = 60_000
    with contextlib.closing(KINDS[kind](settings | own)) as writer:
        writer.diary = diary
        ledger.say_started(directory)
        while not stops:
            topic, lane = chance.choice(list(topics)), chance.randrange(ledger.LANES)
            diary.turns += 1
            with topics[topic].round(lane, ROUNDS[topic], seed) as records:
                if records is not None:
                    freezes = diary.long_freezes.item()
                    fate = writer.send(topic, lane, records)
                    # What a producer had on its way when it froze past its lease keeps only its own order.
                    is_late = diary.long_freezes.item() != freezes
                    topics[topic].settle(lane, records, fate, binds_later=not is_late)
                    diary.late_rounds += is_late
                    diary.sent[list(KINDS).index(kind)] += len(records) * (fate == ledger.ACKNOWLEDGED)
            if records is None:
                time.sleep(_IDLE)


if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR1)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    main(*json.loads(sys.argv[1]))
