"""An `oauth_cb` may be slow, or cost money, however many side clients need its token."""

import time

import pytest

from partitioners import ConfigError, Producer
from partitioners.consumer import OrderedConsumer, SqlStore
from tests.guarantees import tool
from tests.support.credentials import unsecured_token


@pytest.mark.parametrize("has_store", [False, True], ids=["offsets", "store"])
def test_a_consumer_of_ten_topics_asks_for_one_token(broker, new_topic, tmp_path, has_store):
    grown, asked, handled = new_topic(4), [], []
    tool.grow(broker, grown, 5, grown.servers)
    topics = [grown, *(new_topic() for _ in range(9))]
    for topic in topics:
        topic.send("k", partition=0)

    def handler(message, connection=None):
        if message.topic() == grown.name:
            raise LookupError("no such order")
        handled.append(message.topic())

    login = broker.oauth | {"oauth_cb": lambda config: asked.append(config) or unsecured_token(config)}
    options = {"dead_letter": broker.create_topic(1), "retries": 0}
    if has_store:
        options["store"] = SqlStore(f"sqlite:///{tmp_path}/db")
    consumer = OrderedConsumer(login | {"group.id": grown.name}, [t.name for t in topics], handler, **options)
    consumer.run(until_end=True)
    assert (len(handled), consumer.stats()["dead"], len(asked)) == (9, 1, 1)


def test_a_slow_callback_does_not_defeat_the_compacted_topic_check(broker):
    def slow(config):
        time.sleep(3)
        return unsecured_token(config)

    compacted = broker.create_topic(3, config={"cleanup.policy": "compact"})
    settings = broker.oauth | {"oauth_cb": slow, "partitioner": "round_robin"}
    with Producer(settings) as producer, pytest.raises(ConfigError, match="compacted"):
        producer.produce(compacted, key="k")
