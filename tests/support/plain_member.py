"""A stock consumer in a process of its own, which logs as `member` does. PlainMember.java is its twin.

It takes what has arrived a few times a second, and handles the highest partition's records first. Kafka
allows that, and it shows a key whose records lie on two partitions at once. While its directory has the file
`STALLED`, it stays in its group and handles nothing.
"""

import json
import os
import signal
import sys
import threading
from contextlib import closing, suppress

from confluent_kafka import Consumer, KafkaException

from tests.support.member import LINE

STALLED = "stalled"
_SECONDS_BETWEEN_POLLS = 0.3


def main(config, topic, directory):
    log, events = (
        os.open(f"{directory}/{name}", os.O_WRONLY | os.O_APPEND) for name in ("handled", "events")
    )
    stopping, messages = threading.Event(), []
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())

    def note_assignment(_, given):
        messages.clear()  # they come again, from the last commit
        event = [os.getpid(), "assigned", [each.partition for each in given]]
        os.write(events, json.dumps(event).encode() + b"\n")

    with closing(Consumer(config | {"enable.auto.offset.store": False})) as consumer:
        consumer.subscribe([topic], on_assign=note_assignment)
        while not stopping.wait(_SECONDS_BETWEEN_POLLS):
            while (message := consumer.poll(0)) is not None:
                messages += [message] * (message.error() is None)
            if os.path.exists(f"{directory}/{STALLED}"):
                continue
            messages.sort(key=lambda message: -message.partition())
            os.write(log, b"".join(LINE % (message.key(), message.value()) for message in messages))
            with suppress(KafkaException):  # in a rebalance
                for message in messages:
                    consumer.store_offsets(message)
            messages.clear()


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
