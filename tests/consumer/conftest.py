import threading
from concurrent.futures import Future
from contextlib import closing

import pytest
import sqlalchemy as sa
from confluent_kafka import Consumer, TopicPartition

from partitioners import Producer
from partitioners.consumer import OrderedConsumer
from tests.support import postgres
from tests.support.member import FAST_GROUP


class Topic:
    """A topic on the real broker, with a group of the same name."""

    def __init__(self, broker, partitions):
        self.name, self.partitions = broker.create_topic(partitions), partitions
        self.servers = {"bootstrap.servers": broker.bootstrap}
        self.config = {**self.servers, "group.id": self.name, **FAST_GROUP}
        self.started = []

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

    def committed(self):
        with closing(Consumer(self.config)) as reader:
            return [
                found.offset
                for found in reader.committed(
                    [TopicPartition(self.name, n) for n in range(self.partitions)], 30
                )
            ]


@pytest.fixture
def new_topic(broker):
    made = []
    yield lambda partitions=1: made.append(Topic(broker, partitions)) or made[-1]
    for topic in made:
        for consumer in topic.started:
            consumer.stop()


@pytest.fixture(scope="session")
def postgres_url():
    if postgres.programs() is None:
        pytest.skip("needs PostgreSQL's server programs")
    with postgres.server() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def engine(request, tmp_path):
    """A database with the table `effects`, which has no constraint that could hide a repeat."""
    is_sqlite = request.param == "sqlite"
    made = sa.create_engine(
        f"sqlite:///{tmp_path}/db?timeout=60" if is_sqlite else request.getfixturevalue("postgres_url")
    )
    with made.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS effects (topic TEXT, number INTEGER)")

    def effects(topic):
        with made.connect() as connection:
            return list(
                connection.scalars(sa.text(f"SELECT number FROM effects WHERE topic = '{topic}' ORDER BY 1"))
            )

    made.effects = effects
    yield made
    made.dispose()
