"""A consumer in a process of its own. It logs each record that it handles to a file that its group shares."""

import faulthandler
import json
import os
import random
import signal
import sys
import time

from partitioners import consumer
from tests.support import ledger

FAST_GROUP = {
    "session.timeout.ms": 2000,
    "heartbeat.interval.ms": 200,
    "topic.metadata.refresh.interval.ms": 300,
}
# Long enough that a busy machine ends no session, which would make a member overlap with its successor.
_CLASSIC = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500}
PROTOCOLS = {
    "eager": _CLASSIC,
    "cooperative": _CLASSIC | {"partition.assignment.strategy": "cooperative-sticky"},
    "KIP-848": {"group.protocol": "consumer"},
}
STUCK = "stuck"
LINE = b"%-7b %7b\n"


def main(config, topic, directory, options):
    log, events = (
        os.open(f"{directory}/{name}", os.O_WRONLY | os.O_APPEND) for name in ("handled", "events")
    )
    pause, lag = options.pop("pause", 0), options.pop("lag", 0)
    # A handler goes on for so many seconds after its effect, and for as long as the group is stuck.
    linger = options.pop("linger", 0)
    if options.pop("trusting", False):  # that its partitions are its own until librdkafka says otherwise
        from partitioners.consumer.ownership import Ownership  # the first release runs this file too

        Ownership.step = lambda *_, **__: None
    faulthandler.register(signal.SIGUSR1)

    def handle(given, connection=None):
        messages = given if "batch_size" in options else [given]
        time.sleep(random.random() * 2 * pause * len(messages))
        if lag and messages[0].partition() % 2 == 0:
            time.sleep(max(messages[0].timestamp()[1] / 1000 + lag - time.time(), 0))
            while os.path.exists(f"{directory}/{STUCK}"):
                time.sleep(0.05)
        if connection is not None:
            ledger.write(connection, config["group.id"], messages)
        os.write(log, b"".join(LINE % (message.key(), message.value()) for message in messages))
        while linger:
            time.sleep(linger)
            if not os.path.exists(f"{directory}/{STUCK}"):
                break

    def note(kind, detail):
        os.write(events, json.dumps([os.getpid(), kind, detail]).encode() + b"\n")

    if "store" in options:
        options["store"] = consumer.SqlStore(options["store"])
    consumer.OrderedConsumer(
        config,
        [topic],
        handle,
        on_assign=lambda _, given: note("assigned", [each.partition for each in given]),
        on_revoke=lambda _, given: note("revoked", [each.partition for each in given]),
        on_error=lambda error, _: note("error", f"{type(error).__name__}: {error}"),
        **options,
    ).run()


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
