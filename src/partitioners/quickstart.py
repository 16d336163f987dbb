"""Sends keys through a partitioner, reads them back, and shows where they landed."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.cimpl import NewTopic

from partitioners import testing
from partitioners.cluster import topics
from partitioners.cluster.side import SideClient, required
from partitioners.errors import reason_for
from partitioners.producer import Producer
from partitioners.strategies import create

_TIMEOUT = 15.0
# The embedded cluster keeps 5 MiB of a partition, so keys are read back a chunk at a time.
_CHUNK_BYTES = 1 << 20
_RECORD_OVERHEAD = 32
_LONGEST_KEY = 500_000
_BAR = 40


def sample_keys() -> Iterator[bytes]:
    for city in ("berlin", "são-paulo", "北京", "москва"):
        for order in range(60):
            yield f"{city}:order-{order}".encode()


def read_keys(path: str) -> Iterator[bytes]:
    with open(path, encoding="utf-8-sig") as file:
        try:
            while line := file.readline(_LONGEST_KEY + 1):
                key = line.removesuffix("\n").encode()
                if len(key) > _LONGEST_KEY:
                    raise ValueError(
                        f"{path!r} has a line of over {_LONGEST_KEY:,} bytes. Give one key a line"
                    )
                if key.strip():
                    yield key
        except UnicodeDecodeError:
            raise ValueError(f"{path!r} is not UTF-8 text. Save it as UTF-8, with one key a line") from None


def chunks(keys: Iterable[bytes]) -> Iterator[list[bytes]]:
    chunk: list[bytes] = []
    size = 0
    for key in keys:
        chunk.append(key)
        size += len(key) + _RECORD_OVERHEAD
        if size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def ensure_topic(bootstrap: str, topic: str, partitions: int) -> None:
    with SideClient({"bootstrap.servers": bootstrap}) as side:
        error = topics.partitions(side, topic, _TIMEOUT / 3).error
        if error is not None and reason_for(error) == "unreachable":
            raise ValueError(f"no broker answers at {bootstrap!r}. Check the address")
        if error is not None:
            asked = side.admin().create_topics([NewTopic(topic, partitions)], request_timeout=_TIMEOUT)
            required(side.results(asked, _TIMEOUT))


def send(producer: Producer, topic: str, keys: list[bytes]) -> set[tuple[int, int]]:
    """Return the partition and offset of each record."""
    reports: list[tuple[KafkaError | None, Message]] = []
    for key in keys:
        producer.produce(topic, key=key, value=b"", on_delivery=lambda *report: reports.append(report))
    producer.flush()
    for error, _ in reports:
        if error is not None:
            raise KafkaException(error)
    return {(message.partition() or 0, message.offset() or 0) for _, message in reports}


def read_back(consumer: Consumer, topic: str, sent: set[tuple[int, int]]) -> Iterator[tuple[bytes, int]]:
    """Yield the key and partition of each record in `sent`, whatever else the topic holds."""
    starts = dict(sorted(sent, reverse=True))
    consumer.assign([TopicPartition(topic, partition, offset) for partition, offset in starts.items()])
    deadline = time.monotonic() + _TIMEOUT
    while sent:
        if time.monotonic() > deadline:
            raise ValueError(f"{len(sent):,} records were acknowledged but could not be read back")
        for message in consumer.consume(min(len(sent), 10_000), 0.1):
            place = message.partition() or 0, message.offset() or 0
            if message.error() is None and place in sent:
                sent.remove(place)
                deadline = time.monotonic() + _TIMEOUT
                yield message.key() or b"", place[0]


def run(options: argparse.Namespace) -> None:
    settings: dict[str, Any] = {"partitioner": options.partitioner}
    name = create(settings).name
    # Check the whole file first, so that a bad line leaves nothing on a real topic.
    if options.keys and not sum(1 for _ in read_keys(options.keys)):
        raise ValueError(f"{options.keys!r} has no keys. Give one key a line")
    topic = options.topic
    with ExitStack() as stack:
        if options.bootstrap:
            ensure_topic(options.bootstrap, topic, options.partitions)
        bootstrap = options.bootstrap or stack.enter_context(testing.cluster({topic: options.partitions}))
        connection = {"bootstrap.servers": bootstrap, "log_level": 3}
        timeout = {"message.timeout.ms": int(_TIMEOUT * 1000)}
        producer = stack.enter_context(Producer({**connection, **settings, **timeout}))
        reading = {"group.id": topic, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        consumer = stack.enter_context(closing(Consumer({**connection, **reading})))
        producer.prepare(topic)
        partitions = len(producer.partition_counts(topic))
        counts: Counter[int] = Counter()
        elsewhere = 0
        for chunk in chunks(read_keys(options.keys) if options.keys else sample_keys()):
            for key, partition in read_back(consumer, topic, send(producer, topic, chunk)):
                counts[partition] += 1
                elsewhere += confluent_kafka.consistent(key, partitions) != partition

    total, most = counts.total(), max(counts.values())
    where = options.bootstrap or "an embedded cluster"
    print(f"Sent {total:,} records through {name!r} to {topic!r} on {where}, and read them back.\n")
    print("partition  records")
    for partition in range(partitions):
        print(
            f"{partition:9}  {counts[partition]:7,}  {'#' * round(_BAR * counts[partition] / most)}".rstrip()
        )
    print(f"\nThe stock producer would have put {elsewhere:,} of them ({elsewhere / total:.0%}) elsewhere.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m partitioners.quickstart", description=__doc__)
    parser.add_argument("--keys", metavar="FILE", help="UTF-8 text, one key a line (default: a small sample)")
    parser.add_argument("--partitioner", default="java", metavar="NAME", help="default: %(default)s")
    parser.add_argument("--bootstrap", metavar="HOST:PORT", help="default: an embedded cluster")
    parser.add_argument("--topic", default="partitioners-quickstart", help="default: %(default)s")
    parser.add_argument("--partitions", type=int, default=12, help="for a new topic (default: %(default)s)")
    try:
        run(parser.parse_args())
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KafkaException as error:
        print(f"error: {error.args[0].str()}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
