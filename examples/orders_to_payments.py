"""Exactly once from Kafka to Kafka: each order's payment, its stock change and its offset commit together.

python orders_to_payments.py localhost:9092 orders payments inventory checkout-1

Customers are served in parallel, and each one's orders in turn. The last argument names the instance: one
that is restarted under its name takes over at once.
"""

import json
import sys

from confluent_kafka import Message

from partitioners.consumer import KafkaStore, OrderedConsumer, Output


def main(servers: str, orders: str, payments: str, inventory: str, instance: str) -> None:
    def check_out(message: Message, producer: Output) -> None:
        order = json.loads(message.value())
        producer.produce(payments, json.dumps({"order": order["id"], "due": order["price"]}), message.key())
        producer.produce(inventory, json.dumps({"order": order["id"], "change": -1}), order["item"])

    config = {"bootstrap.servers": servers, "group.id": f"{orders}-checkout", "group.instance.id": instance}
    OrderedConsumer(config, [orders], check_out, workers=32, store=KafkaStore({"partitioner": "java"})).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
