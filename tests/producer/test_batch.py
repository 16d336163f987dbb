import pytest
from confluent_kafka import KafkaError

from tests.support.clients import partitions_by_key, read_all
from tests.support.recorded import java_placement

JAVA = java_placement(12)
# Messages with headers take another path than those without.
both_paths = pytest.mark.parametrize("extra", [{}, {"headers": [("h", b"v")], "timestamp": 1234}])


@both_paths
def test_each_message_is_placed_by_the_strategy(connect, cluster, extra):
    producer = connect()
    assert producer.produce_batch("orders", [{"key": key, **extra} for key in JAVA]) == len(JAVA)
    producer.flush()
    records = read_all(cluster.bootstrap_servers, "orders")
    assert partitions_by_key(records) == {key: {partition} for key, partition in JAVA.items()}
    assert all(record.headers() == extra.get("headers") for record in records)
    assert all(record.timestamp()[1] == 1234 for record in records) == bool(extra)


@both_paths
def test_a_messages_own_partition_and_callback_win(connect, extra):
    producer, reports = connect(), {}

    def reporter(name):
        return lambda error, message: reports.update({name: message.partition()})

    messages = [{"key": "a", **extra}, {"key": "a", "partition": 0, "callback": reporter("own"), **extra}]
    assert producer.produce_batch("orders", messages, 7, on_delivery=reporter("shared")) == 2
    producer.flush()
    assert reports == {"own": 0, "shared": 7}


@both_paths
def test_after_a_full_queue_no_later_record_overtakes(connect, extra):
    producer = connect({"queue.buffering.max.kbytes": 1, "linger.ms": 1000})
    messages = [{"key": "k", "value": bytes(size), **extra} for size in (600, 600, 1)]
    assert producer.produce_batch("orders", messages) == 1
    assert [m["_error"].code() for m in messages[1:]] == [KafkaError._QUEUE_FULL] * 2
    producer.flush()
    assert producer.produce_batch("orders", messages[1:]) == 2
    assert not any("_error" in message for message in messages)


@both_paths
def test_one_failure_leaves_the_others_queued(connect, extra):
    messages = [{"key": "k", "value": bytes(size), **extra} for size in (1, 2_000_000, 1)]
    assert connect().produce_batch("orders", messages) == 2
    assert messages[1]["_error"].code() == KafkaError.MSG_SIZE_TOO_LARGE


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        ("text", TypeError),
        ({"key": 7}, TypeError),
        ({"key": "\ud800"}, ValueError),
        ({"value": 7}, TypeError),
        ({"partition": "1"}, TypeError),
        ({"partition": 2**32}, ValueError),
        ({"timestamp": 1.5}, TypeError),
        ({"headers": "h"}, ValueError),
        ({"headers": [["h", b"v"]]}, ValueError),
        ({"headers": {"h": 7}}, TypeError),
    ],
)
def test_a_malformed_message_is_named_and_nothing_is_sent(connect, bad, error):
    producer = connect()
    with pytest.raises(error, match="index 1"):
        producer.produce_batch("orders", [{"key": "good"}, bad])
    assert len(producer) == 0


def test_a_message_that_cannot_be_placed_leaves_nothing_sent(connect):
    producer = connect({"partitioner.route.by": "header:t"})
    with pytest.raises(ValueError, match="lacks the field"):
        producer.produce_batch("orders", [{"key": "k", "headers": {"t": "a"}}, {"key": "k"}])
    assert len(producer) == 0


def test_an_empty_batch_needs_no_broker(connect, cluster):
    cluster.go_down()
    assert connect().produce_batch("orders", []) == 0


@both_paths
def test_a_full_queue_refuses_the_last_messages(connect, extra):
    producer = connect({"queue.buffering.max.messages": 5})
    messages = [{"key": key, **extra} for key in sorted(JAVA, key=JAVA.get)[::40]]
    assert producer.produce_batch("orders", messages) == 5
    assert ["_error" in message for message in messages] == [False] * 5 + [True] * (len(messages) - 5)


@pytest.mark.parametrize("callback", [None, print])
def test_a_header_name_with_no_utf8_is_refused(connect, callback):
    with pytest.raises(UnicodeEncodeError):
        connect().produce("orders", headers=[("\ud800", b"v")], callback=callback)


def test_messages_that_the_topics_state_refuses_leave_nothing_in_the_queue(connect, cluster):
    producer = connect({"topic.metadata.refresh.interval.ms": 3_600_000})
    producer.prepare("orders")
    cluster.fail_topic("orders", KafkaError.TOPIC_AUTHORIZATION_FAILED)
    producer.list_topics("orders", 10)
    messages = [{"key": key} for key in list(JAVA)[:30]]
    assert producer.produce_batch("orders", messages) == 0
    assert ({m["_error"].code() for m in messages}, producer.flush(30)) == (
        {KafkaError.TOPIC_AUTHORIZATION_FAILED},
        0,
    )
