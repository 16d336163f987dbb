from contextlib import suppress

import pytest
from confluent_kafka import KafkaError, KafkaException

from partitioners import ConfigError, Producer
from tests.support.clients import read_all

END_TRANSACTION_API = 26


def write_both(producer, topics, value, failure=None):
    with producer.transaction():
        for topic in topics:
            for key in "abcdef":
                producer.produce(topic, key=key, value=value)
        producer.flush()
        if failure:
            raise failure


def test_a_commit_is_seen_whole_and_an_abort_not_at_all(broker):
    topics = broker.create_topic(3), broker.create_topic(12)
    settings = {"bootstrap.servers": broker.bootstrap, "partitioner": "java", "transactional.id": topics[0]}
    with Producer(settings) as producer:
        for failure in (LookupError("out of stock"), KeyboardInterrupt()):
            with pytest.raises(type(failure)) as raised:
                write_both(producer, topics, "aborted", failure)
            assert raised.value is failure
        write_both(producer, topics, "committed")
        producer.begin_transaction()
        producer.produce(topics[0], key="a", value="by hand")
        producer.commit_transaction()
    values = [sorted(record.value() for record in read_all(broker.bootstrap, topic)) for topic in topics]
    assert values == [[b"by hand"] + [b"committed"] * 6, [b"committed"] * 6]


def test_a_fenced_producer_raises_the_fatal_error(broker):
    topic = broker.create_topic(3)
    settings = {
        "bootstrap.servers": broker.bootstrap,
        "partitioner": "java",
        "transactional.id": topic,
        "log_level": 0,
    }
    old, new = Producer(settings), Producer(settings)

    def overlap():
        with old.transaction():
            old.produce(topic, key="k")
            old.flush()
            new.init_transactions(30)

    with pytest.raises(KafkaException) as raised:
        overlap()
    assert raised.value.args[0].fatal()
    assert read_all(broker.bootstrap, topic) == []


@pytest.mark.filterwarnings("ignore:Producer abort_transaction failed")
def test_a_producer_that_learns_while_it_closes_that_it_is_fenced_says_so(broker, caplog):
    topic = broker.create_topic(3)
    settings = {"bootstrap.servers": broker.bootstrap, "partitioner": "java", "transactional.id": topic}
    old = Producer(settings)
    old.init_transactions(30)
    old.begin_transaction()
    old.produce(topic, key="k")
    old.flush()
    with Producer(settings) as new:
        new.init_transactions(30)
    assert old.close(30) == 0
    assert "failed while it closed" in caplog.text
    assert "fenced" in caplog.text


def test_a_commit_that_must_be_aborted_leaves_the_producer_usable(broker):
    topic = broker.create_topic(1, config={"max.message.bytes": "500"})
    settings = {"bootstrap.servers": broker.bootstrap, "partitioner": "java", "transactional.id": topic}
    with Producer(settings) as producer:
        with pytest.raises(KafkaException) as raised, producer.transaction():
            producer.produce(topic, key="k", value=bytes(1000))
        assert raised.value.args[0].txn_requires_abort()
        # librdkafka notices the gap in its sequence numbers only in the next transaction, and aborts it.
        for _ in range(2):
            with suppress(KafkaException):
                with producer.transaction():
                    producer.produce(topic, key="k", value="accepted")
                break
    assert [record.value() for record in read_all(broker.bootstrap, topic)] == [b"accepted"]


def test_a_commit_of_unknown_outcome_says_so(connect, cluster):
    producer = connect({"transactional.id": "t"})
    producer.init_transactions()
    cluster.fail_requests(END_TRANSACTION_API, *[KafkaError.COORDINATOR_LOAD_IN_PROGRESS] * 4)
    with pytest.raises(KafkaException, match="may still succeed"), producer.transaction(timeout=0.2):
        producer.produce("orders", key="k")
    producer.commit_transaction(30)


def test_it_needs_a_transactional_id(connect):
    with pytest.raises(ConfigError, match=r"transactional\.id"), connect().transaction():
        pass
