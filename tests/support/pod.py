"""A producer in a process of its own. It sends the (key, number) pairs that it is given, and reports on each.

It takes lists of pairs from its link, and the words below. It answers with (outcome, key, number, detail).
"""

import asyncio
import faulthandler
import functools
import itertools
import json
import signal
import sys
from multiprocessing.connection import Connection

from confluent_kafka import KafkaError
from confluent_kafka.serialization import StringSerializer

from partitioners import Producer, SerializingProducer
from partitioners.adapters import AIOProducer

STOP, KEEP_OPEN, WRITE, COMMIT, ABORT = "stop", "keep open", "write", "commit", "abort"
_IDLE = 0.01


class Pod:
    def __init__(self, link, topic, settings):
        self.link, self.topic, self.settings, self.turns = link, topic, settings, itertools.count()

    def build(self):
        return Producer(self.settings)

    def run(self):
        with self.build() as self.producer:
            self.producer.prepare(self.topic, timeout=60)
            self.note("started")
            while True:
                records, word = self.take_orders()
                if records:
                    self.send(records)
                if word == STOP:
                    return
                if word:
                    self.send(word)
                self.producer.poll(0)

    def take_orders(self):
        """Return all the records that wait, so that a slow call builds no queue, and any word after them."""
        records = []
        while self.link.poll(0 if records else _IDLE):
            if isinstance(order := self.link.recv(), str):
                return records, order
            records += order
        return records, None

    def send(self, records):
        for key, number in records:
            self.produce(key, number, functools.partial(self.report, key, number))

    def produce(self, key, number, report):
        while True:
            try:
                return self.producer.produce(self.topic, key=key, value=str(number), on_delivery=report)
            except BufferError:
                self.wait_for_room()

    def held(self):
        return self.producer.stats()["topics"][self.topic]["held"]

    def wait_for_room(self):
        self.note("full", self.held())
        self.producer.poll(0.05)

    def report(self, key, number, error, message):
        outcome, detail = ("failed", str(error)) if error else ("acknowledged", message.partition())
        self.link.send((outcome, key, number, detail))

    def note(self, what, detail=None):
        self.link.send((what, None, None, detail))


class EveryCall(Pod):
    """Takes turns with `produce`, `produce_batch` and `produce_columns`."""

    def send(self, records):
        calls = [super().send, self.send_batch] * 3 + [self.send_columns]
        calls[next(self.turns) % len(calls)](records)

    def send_batch(self, records):
        def report(error, message):
            self.report(message.key().decode(), int(message.value()), error, message)

        while records:
            messages = [{"key": key, "value": str(number)} for key, number in records]
            self.producer.produce_batch(self.topic, messages, on_delivery=report)
            refused = [message for message in messages if "_error" in message]
            assert all(message["_error"].code() == KafkaError._QUEUE_FULL for message in refused), refused
            if records := [(message["key"], int(message["value"])) for message in refused]:
                self.wait_for_room()

    def send_columns(self, records):
        keys, numbers = zip(*records, strict=True)
        self.producer.produce_columns(self.topic, key=list(keys), value=list(map(str, numbers)))
        for key, number in records:
            self.link.send(("acknowledged", key, number, None))


class Serializing(Pod):
    def build(self):
        serializers = dict.fromkeys(["key.serializer", "value.serializer"], StringSerializer())
        return SerializingProducer(self.settings | serializers)


class Transactional(Pod):
    """Sends each list in a transaction, and aborts every third. Only a commit acknowledges a record.

    After `KEEP_OPEN` it saves its records for one transaction, which it writes and ends when it is told to.
    """

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.saved, self.reports, self.is_open, self.written = [], [], False, 0

    def build(self):
        producer = super().build()
        producer.init_transactions(60)
        return producer

    def send(self, order):
        if order == KEEP_OPEN:
            self.begin()
            self.note("open")
        elif order == WRITE:
            self.write()
            assert self.producer.flush(60) == 0
            self.note("written")
        elif order in (COMMIT, ABORT):
            self.end(order)
        else:
            self.saved += order
            if not self.is_open:
                self.begin()
                self.end(ABORT if next(self.turns) % 3 == 0 else COMMIT)

    def begin(self):
        self.producer.begin_transaction()
        self.is_open = True

    def write(self):
        for record in self.saved:
            self.produce(*record, lambda *outcome, record=record: self.reports.append(record + outcome))
        self.saved, self.written = [], self.written + len(self.saved)

    def end(self, how):
        self.write()
        if how == COMMIT:
            self.producer.commit_transaction(60)
        else:
            while self.producer.flush(0.05) > self.held():
                pass  # so that the log has the aborted records
            self.producer.abort_transaction(60)
        assert len(self.reports) == self.written, f"{len(self.reports)} of {self.written} reported at {how}"
        for key, number, error, message in self.reports:
            if how == COMMIT:
                self.report(key, number, error, message)
            else:
                self.link.send(("aborted", key, number, None))
        self.reports, self.is_open, self.written = [], False, 0


class Asyncio(Pod):
    def run(self):
        asyncio.run(self.serve())

    async def serve(self):
        async with AIOProducer(self.settings) as self.producer:
            await self.producer.prepare(self.topic, timeout=60)
            self.note("started")
            while (order := await asyncio.to_thread(self.link.recv)) != STOP:
                for key, number in order:
                    report = functools.partial(self.report, key, number)
                    await self.producer.produce(self.topic, str(number), key, on_delivery=report)


KINDS = {
    "Producer": EveryCall,
    "SerializingProducer": Serializing,
    "AIOProducer": Asyncio,
    "transactions": Transactional,
}

if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR1)
    kind, descriptor, topic, settings = json.loads(sys.argv[1])
    KINDS[kind](Connection(descriptor), topic, settings).run()
