"""A service, and a scheduled job that gives its dead letters another try with the same handler.

python retry_dead_letters.py localhost:9092 orders serve
python retry_dead_letters.py localhost:9092 orders retry
"""

import os
import sys

from confluent_kafka import Message

from partitioners.consumer import OrderedConsumer


def handle(message: Message) -> None:
    if os.environ.get("WAREHOUSE") == "down":
        raise ConnectionError("the warehouse does not answer")
    print("shipped", message.key(), flush=True)


if __name__ == "__main__":
    servers, topic, job = sys.argv[1:]
    config, dead = {"bootstrap.servers": servers, "group.id": f"{topic}-{job}"}, f"{topic}.dead"
    if job == "serve":
        OrderedConsumer(config, [topic], handle, dead_letter=dead).run()
    else:
        # A record that fails again goes to the end of the same topic, for the next run.
        OrderedConsumer(config, [dead], handle, dead_letter=dead, retries=1).run(until_end=True)
