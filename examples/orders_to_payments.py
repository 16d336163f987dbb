"""Exactly once from Kafka to Kafka: each order's payment, its stock change and its offset commit together.

python orders_to_payments.py localhost:9092 orders payments inventory checkout-1

The last argument must be the same after a restart, and differ between instances.
"""

import json
import sys
from contextlib import closing

from confluent_kafka import Consumer, KafkaException, TopicPartition

from partitioners import Producer


def main(servers: str, orders: str, payments: str, inventory: str, instance: str) -> None:
    reading = {"group.id": f"{orders}-checkout", "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    with (
        Producer(
            {"bootstrap.servers": servers, "partitioner": "java", "transactional.id": instance}
        ) as producer,
        closing(
            Consumer({"bootstrap.servers": servers, "group.instance.id": instance, **reading})
        ) as consumer,
    ):
        producer.init_transactions()  # aborts whatever this instance left open
        consumer.subscribe([orders])
        while True:
            # One record for each poll: a rebalance inside a longer poll could take a record's partition away.
            message = consumer.poll(1)
            if message is None:
                continue
            if error := message.error():
                raise KafkaException(error)
            order = json.loads(message.value())
            # An error aborts and ends the process, which starts again from the last committed order.
            with producer.transaction():
                producer.produce(
                    payments, json.dumps({"order": order["id"], "due": order["price"]}), message.key()
                )
                producer.produce(inventory, json.dumps({"order": order["id"], "change": -1}), order["item"])
                done = TopicPartition(orders, message.partition(), message.offset() + 1)
                producer.send_offsets_to_transaction([done], consumer.consumer_group_metadata())


if __name__ == "__main__":
    main(*sys.argv[1:])
