import logging

import pytest
from confluent_kafka import KafkaError

from partitioners import ConfigError, Producer
from tests.support.clients import PRODUCE_API, read_all

CONFLICTS = [
    {"acks": 1},
    {"acks": "0"},
    {"request.required.acks": " 1"},
    {"default.topic.config": {"acks": 1}},
    {"retries": 0},
    {"message.send.max.retries": "0"},
    {"max.in.flight": 6},
    {"max.in.flight": "0x10"},
    {"max.in.flight.requests.per.connection": "100"},
    {"queuing.strategy": "lifo"},
    {"queue.buffering.backpressure.threshold": 2},
]


@pytest.fixture
def librdkafka_settings(connect, caplog):
    """Returns the settings that librdkafka itself says it was given."""

    def dump(settings):
        with caplog.at_level(logging.DEBUG, "dump"):
            producer = connect(
                {"debug": "conf", "log_level": 7, "logger": logging.getLogger("dump"), **settings}
            )
            producer.poll(0.05)
        lines = [message.rpartition("]: ")[2].strip() for message in caplog.messages]
        return dict(line.split(" = ", 1) for line in lines if " = " in line)

    return dump


@pytest.mark.parametrize("settings", [{}, {"partitioner": "sticky"}, {"acks": "all", "max.in.flight": 5}])
def test_idempotence_is_on_by_default(librdkafka_settings, settings):
    assert librdkafka_settings(settings)["enable.idempotence"] == "true"


@pytest.mark.parametrize("conflict", CONFLICTS)
def test_settings_that_rule_it_out_are_refused(conflict):
    with pytest.raises(ConfigError, match=r"reorder.*enable\.idempotence=false"):
        Producer({"partitioner": "java", **conflict})


@pytest.mark.parametrize(
    "settings",
    [{"partitioner.topics": {"orders": "java"}}, {"enable.idempotence": True}, {"transactional.id": "t"}],
)
def test_they_are_refused_if_anything_needs_idempotence(settings):
    with pytest.raises(ConfigError, match="acks=1"):
        Producer({"partitioner": "round_robin", "acks": 1, **settings})


@pytest.mark.parametrize(
    ("settings", "in_flight"),
    [
        ({"enable.idempotence": False}, "1"),
        ({"enable.idempotence": " False ", "acks": 1}, "1"),
        ({"enable.idempotence": "false", "max.in.flight.requests.per.connection": 9}, "9"),
        ({"partitioner": "round_robin", "acks": 1}, "1"),
    ],
)
def test_without_it_one_request_is_in_flight_by_default(librdkafka_settings, settings, in_flight):
    found = librdkafka_settings(settings)
    assert (found["enable.idempotence"], found["max.in.flight.requests.per.connection"]) == (
        "false",
        in_flight,
    )


def test_retries_and_leader_changes_keep_order(connect, cluster):
    producer = connect({"batch.num.messages": 5, "linger.ms": 0, "retry.backoff.ms": 5})
    producer.prepare("orders")
    for number in range(300):
        if number % 100 == 50:
            cluster.fail_requests(PRODUCE_API, KafkaError.NOT_ENOUGH_REPLICAS)
            cluster.set_leader("orders", 0, 1 + number // 100)
        producer.produce("orders", key="1234", value=str(number))
        producer.poll(0.001)
    assert producer.flush(60) == 0
    assert [int(record.value()) for record in read_all(cluster.bootstrap_servers, "orders")] == list(
        range(300)
    )
