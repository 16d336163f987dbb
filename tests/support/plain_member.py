"""A stock consumer in a process of its own, which logs as `member` does. PlainMember.java is its twin.

It takes what has arrived a few times a second, and handles the highest partition's records first. Kafka
allows that, and it shows a key whose records lie on two partitions at once. While its directory has the file
`HORIZON`, it handles no record that is later than the file's time.
"""

import itertools
import json
import os
import signal
import sys
import threading
from contextlib import closing, suppress

from confluent_kafka import Consumer, KafkaException

from tests.support.member import LINE

HORIZON = "horizon"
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
            due = sorted(_take_due(messages, directory), key=lambda message: -message.partition())
            os.write(log, b"".join(LINE % (message.key(), message.value()) for message in due))
            with suppress(KafkaException):  # in a rebalance, or with nothing new
                for message in due:
                    consumer.store_offsets(message)
                consumer.commit(asynchronous=False)


def _take_due(messages, directory):
    try:
        horizon_ms = 1000 * os.path.getmtime(f"{directory}/{HORIZON}")
    except FileNotFoundError:
        horizon_ms = float("inf")
    due = list(itertools.takewhile(lambda message: message.timestamp()[1] <= horizon_ms, messages))
    del messages[: len(due)]
    return due


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
