"""A topic on real Kafka, and consumers of it that run in the test's own process."""

import contextlib
import threading
from concurrent.futures import Future

from confluent_kafka import Consumer, KafkaException, TopicPartition

from partitioners import Producer
from partitioners.consumer import OrderedConsumer
from tests.support.broker import wait_until
from tests.support.member import FAST_GROUP


class Topic:
    """A topic on the real broker, with a group of the same name."""

    def __init__(self, broker, partitions, **how):
        self.name, self.partitions = broker.create_topic(partitions, **how), partitions
        self.servers = self.without_login = {"bootstrap.servers": broker.bootstrap}
        self.config = {**self.servers, "group.id": self.name, **FAST_GROUP}
        self.started, self._readers = [], {}

    def send(self, keys, first=0, **arguments):
        """Send a record for each key, with its number as the value."""
        with Producer({**self.servers, "partitioner": "java", "queue.buffering.max.messages": 0}) as producer:
            for number, key in enumerate(keys, first):
                producer.produce(self.name, str(number), key, **arguments)

    def consumer(self, handler, config=None, **options):
        return OrderedConsumer(
            self.config | (config or {}), [self.name], handler, **{"commit_interval": 0.05, **options}
        )

    def start(self, handler, config=None, **options):
        """Run a consumer in a thread. Its `finish()` stops it and raises what `run` raised."""
        consumer, ended = self.consumer(handler, config, **options), Future()

        def run():
            try:
                ended.set_result(consumer.run())
            except BaseException as error:
                ended.set_exception(error)

        consumer.finish = lambda: consumer.stop() or ended.result(60)
        self.started.append(consumer)
        threading.Thread(target=run, daemon=True).start()
        return consumer

    def drain(self, config=None, **options):
        """Return the numbers that a further run handles."""
        seen = []
        self.consumer(lambda message, *_: seen.append(int(message.value())), config, **options).run(
            until_end=True
        )
        return seen

    def committed(self, group=None):
        group = group or self.name
        if group not in self._readers:
            self._readers[group] = Consumer({**self.without_login, "group.id": group, "log_level": 0})
        partitions = [TopicPartition(self.name, number) for number in range(self.partitions)]

        def ask():
            with contextlib.suppress(KafkaException):  # while the coordinator moves
                return self._readers[group].committed(partitions, 10)

        return [found.offset for found in wait_until(ask, 90, "the group's offsets")]

    def close(self):
        for consumer in self.started:
            consumer.stop()
        for reader in self._readers.values():
            reader.close()
