"""Changes a topic's partitioner and count under traffic, naively and then managed, and checks key order.

    python live_change.py localhost:9092

It makes topics of its own, and deletes them.
"""

import contextlib
import itertools
import logging
import sys
import threading
import time
import uuid

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from partitioners import Producer, admin
from partitioners.consumer import OrderedConsumer

KEYS = [f"order-{number}" for number in range(90)]


class Service:
    """Three pods that take turns to send the next step of every order."""

    def __init__(self, cluster: dict, topic: str, partitioner: str) -> None:
        self.cluster, self.topic, self.steps = cluster, topic, 0
        self.pods = [self.new_pod(partitioner) for _ in range(3)]
        self.turn, self.stopping = threading.Lock(), threading.Event()
        self.thread = threading.Thread(target=self.send, daemon=True)
        self.thread.start()

    def new_pod(self, partitioner: str) -> Producer:
        pod = Producer(self.cluster | {"partitioner": partitioner, "topic.metadata.refresh.interval.ms": 500})
        pod.prepare(self.topic)
        return pod

    def send(self) -> None:
        while not self.stopping.wait(0.05):
            with self.turn:
                pod = self.pods[self.steps % 3]
                for key in KEYS:
                    pod.produce(self.topic, key=key, value=str(self.steps))
                pod.flush()
                self.steps += 1

    def roll(self, partitioner: str) -> None:
        for place in range(3):
            time.sleep(0.3)
            with self.turn:
                self.pods[place].close()
                self.pods[place] = self.new_pod(partitioner)

    def stop(self) -> None:
        time.sleep(1)
        self.stopping.set()
        self.thread.join()
        for pod in self.pods:
            pod.close()


def naively(service: Service, kafka: AdminClient) -> None:
    service.roll("java")
    kafka.create_partitions([NewPartitions(service.topic, 6)])[service.topic].result()


def managed(service: Service, kafka: AdminClient) -> None:
    def apply(partitioner: str, partitions: int | None = None) -> None:
        outcome = admin.apply(
            service.topic, service.cluster | {"partitioner": partitioner}, partitions=partitions
        )
        if outcome.status not in ("stored", "cut"):
            sys.exit(f"The change was not made: {outcome.reason}")

    apply("consistent_random")  # stores the rule that the topic already follows
    service.roll("managed")  # moves no key
    apply("java", partitions=6)


def check_order(service: Service) -> str:
    """Read the topic as a backlog, with one partition slower than the others."""
    handled = {key: [] for key in KEYS}

    def handle(message) -> None:
        time.sleep(0.002 * (message.partition() == 0))
        handled[message.key().decode()].append(int(message.value()))

    OrderedConsumer(service.cluster | {"group.id": service.topic}, [service.topic], handle).run(
        until_end=True
    )
    reordered = sum(any(a > b for a, b in itertools.pairwise(steps)) for steps in handled.values())
    lost = sum(service.steps - len(set(steps)) for steps in handled.values())
    return (
        f"{reordered:2} of {len(KEYS)} keys reordered, {lost} of {service.steps * len(KEYS):,} records lost"
    )


@contextlib.contextmanager
def new_topic(kafka: AdminClient):
    topic = f"live-change-{uuid.uuid4().hex[:8]}"
    kafka.create_topics([NewTopic(topic, 4)], request_timeout=10)[topic].result()
    try:
        yield topic
    finally:
        for deleted in kafka.delete_topics([topic, f"{topic}.placement"]).values():
            deleted.exception()


def main(bootstrap: str) -> None:
    cluster = {"bootstrap.servers": bootstrap, "log_level": 3}
    kafka = AdminClient(cluster)
    logging.getLogger("partitioners").setLevel(logging.ERROR)  # it warns of the naive growth
    print("Three producers share 90 keys, while the topic goes from CRC-32 on 4 partitions to java on 6.")
    for change in (naively, managed):
        with new_topic(kafka) as topic:
            service = Service(cluster, topic, "consistent_random")
            try:
                time.sleep(1)  # so that the topic has a past
                change(service, kafka)
            finally:
                service.stop()
            print(f"{change.__name__:>8}: {check_order(service)}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        main(sys.argv[1])
    except KafkaException as error:
        sys.exit(f"Kafka at {sys.argv[1]}: {error.args[0].str()}")
