"""How long new partitions wait when a topic grows from 4 to 6, under 2,000 records a second."""

import logging
import statistics
import struct
import threading
import time

import pytest

from partitioners import Producer
from partitioners.consumer import OrderedConsumer


@pytest.mark.parametrize("backlog", [0, 20_000])
def test_waits(broker, report, caplog, backlog):
    caplog.set_level(logging.INFO, "partitioners")
    topic, delays, cleared = broker.create_topic(4), [], [0.0]
    shared = {"bootstrap.servers": broker.bootstrap, "topic.metadata.refresh.interval.ms": 200}

    def handler(message):
        time.sleep(0.005)
        [sent] = struct.unpack("d", message.value())
        if message.partition() >= 4:
            delays.append(time.time() - sent)
        elif not sent:
            cleared[0] = time.time()

    assigned = threading.Event()
    config = shared | {"group.id": topic}
    consumer = OrderedConsumer(config, [topic], handler, workers=32, on_assign=lambda *_: assigned.set())
    thread = threading.Thread(target=consumer.run)
    thread.start()
    assigned.wait(30)
    with Producer(shared | {"partitioner": "stable", "partitioner.base": 4}) as producer:
        for number in range(backlog + 1):
            producer.produce(topic, bytes(8), str(number % 1000))
        broker.grow_topic(topic, 6)
        grown = time.time()
        for number in range(20_000):
            producer.produce(topic, struct.pack("d", time.time()), str(number % 1000))
            if number % 20 == 0:
                producer.poll(0)
                time.sleep(0.01)
    consumer.stop()
    thread.join()
    [held] = [record.args[1] for record in caplog.records if "new partitions waited" in record.msg]
    report(
        f"\nA backlog of {backlog:,} cleared {max(cleared[0] - grown, 0):.1f} s after the growth. "
        f"The producer held records for {held * 1000:.0f} ms. On new partitions they waited at most "
        f"{max(delays):.1f} s, and the last 1,000 a median of {statistics.median(delays[-1000:]):.1f} s."
    )
