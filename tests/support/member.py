"""A consumer in a process of its own, which logs each record "KEY NUMBER" to a file that its group shares."""

import json
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

from partitioners import consumer

FAST_GROUP = {
    "session.timeout.ms": 2000,
    "heartbeat.interval.ms": 200,
    "topic.metadata.refresh.interval.ms": 300,
}
PROTOCOLS = {
    "eager": FAST_GROUP,
    "cooperative": FAST_GROUP | {"partition.assignment.strategy": "cooperative-sticky"},
    "KIP-848": {"group.protocol": "consumer", "topic.metadata.refresh.interval.ms": 300},
}


class Group:
    def __init__(self, broker, topic, directory, protocol="eager", *, name="", config=None, **options):
        self.log = Path(directory, f"handled{name}")
        self.log.touch()
        self.config = {
            "bootstrap.servers": broker.bootstrap,
            "group.id": topic + name,
            **PROTOCOLS[protocol],
            **(config or {}),
        }
        self._job = json.dumps([self.config, topic, str(self.log), options])
        self.members = []

    def join(self):
        self.members.append(
            subprocess.Popen([sys.executable, "-m", __name__, self._job], cwd=Path(__file__).parents[2])
        )

    def leave(self):
        member = self.members.pop(0)
        member.terminate()
        assert member.wait(60) == 0

    def kill(self):
        member = self.members.pop(0)
        member.kill()
        member.wait()

    def count(self):
        assert all(member.poll() is None for member in self.members)
        return self.log.stat().st_size // 16

    def handled(self):
        """Return each key's numbers, in the order that they were handled."""
        found = defaultdict(list)
        for line in self.log.read_text().splitlines():
            key, number = line.split()
            found[key].append(int(number))
        return found

    def first_handled(self):
        return {key: list(dict.fromkeys(numbers)) for key, numbers in self.handled().items()}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        while self.members:
            self.kill()


def main(config, topic, log, options):
    file, pause = os.open(log, os.O_WRONLY | os.O_APPEND), options.pop("pause", 0)

    def handle(message, connection=None):
        time.sleep(random.random() * 2 * pause)
        if connection is not None:
            connection.exec_driver_sql(f"INSERT INTO effects VALUES ('{topic}', {int(message.value())})")
        os.write(file, b"%-7b %7b\n" % (message.key(), message.value()))

    def handle_batch(messages, connection=None):
        for message in messages:
            handle(message, connection)

    if "store" in options:
        options["store"] = consumer.SqlStore(options["store"])
    consumer.OrderedConsumer(
        config, [topic], handle_batch if "batch_size" in options else handle, **options
    ).run()


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
