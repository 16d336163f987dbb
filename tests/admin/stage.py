"""A topic on the real broker, with stock clients and leases that are written by hand."""

import contextlib
import json
import threading
import uuid

from confluent_kafka import Consumer, Producer, TopicPartition

from partitioners import admin
from tests.support.broker import wait_until
from tests.support.clients import read_all

JAVA, CRC32 = {"partitioner": "java"}, {"partitioner": "consistent_random"}


class Stage(contextlib.ExitStack):
    def __init__(self, broker, partitions=4, config=None):
        super().__init__()
        self.broker, self.topic = broker, broker.create_topic(partitions, config=config)
        self.placement = f"{self.topic}.placement"
        self.servers = {"bootstrap.servers": broker.bootstrap, "log_level": 0}

    def apply(self, rule=None, **how):
        return admin.apply(self.topic, self.servers | (rule or {}), **how)

    def show(self):
        return admin.show(self.topic, self.servers)

    def fill(self, count=400, partitioner="consistent_random"):
        producer = Producer(self.servers | {"partitioner": partitioner})
        for number in range(count):
            producer.produce(self.topic, b"", f"key-{number}")
        assert producer.flush(30) == 0

    def ends(self):
        with contextlib.closing(Consumer(self.servers | {"group.id": "ends"})) as consumer:
            places = (TopicPartition(self.topic, p) for p in sorted(self.broker.partitions(self.topic)))
            return [consumer.get_watermark_offsets(place, 30)[1] for place in places]

    def log(self):
        records = read_all(self.broker.bootstrap, self.placement)
        return [json.loads(record.value()) for record in records if record.partition() == 0]

    def write(self, partition, **members):
        producer = Producer(self.servers)
        value = json.dumps({"version": 1, **members})
        producer.produce(self.placement, value, "lease" if partition else uuid.uuid4().hex, partition)
        assert producer.flush(30) == 0

    def lease(self, name, length_ms):
        self.write(1, producer=name, name=name, length_ms=length_ms, sent=0)

    def repeat(self, step):
        """Call it again and again in a thread, until the test ends."""
        done = threading.Event()

        def loop():
            while not done.wait(0.005):
                step()

        thread = threading.Thread(target=loop)
        thread.start()
        self.callback(thread.join)
        self.callback(done.set)

    def member(self, name, **settings):
        """Return a stock consumer that has been assigned the topic, and commits only when told to."""
        own = {
            "group.id": f"{name}-{self.topic}",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
        }
        consumer = self.enter_context(contextlib.closing(Consumer(self.servers | own | settings)))
        consumer.subscribe([self.topic])
        wait_until(lambda: consumer.poll(0.05) or consumer.assignment())
        return consumer

    def commit(self, name, offsets, metadata=lambda offset: "", consumer=None):
        places = [TopicPartition(self.topic, p, offset, metadata(offset)) for p, offset in enumerate(offsets)]
        if consumer is None:
            consumer = Consumer(self.servers | {"group.id": f"{name}-{self.topic}"})
            self.callback(consumer.close)
        consumer.commit(offsets=places, asynchronous=False)
