"""A consumer in a process of its own, which fails on the keys that have a file in a directory."""

import json
import sys
import time
from pathlib import Path

from partitioners.consumer import OrderedConsumer, SqlStore
from tests.support import ledger


def main(config, topic, park, url, directory):
    def handle(message, connection):
        time.sleep(0.002)
        ledger.write(connection, topic, [message])
        if Path(directory, message.key().decode()).exists():
            raise ValueError("no such account")

    how = {"park": park, "park_retry": 0.2, "retries": 0, "store": SqlStore(url)}
    OrderedConsumer(config, [topic], handle, **how).run()


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
