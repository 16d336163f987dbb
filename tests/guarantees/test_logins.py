"""TLS, SCRAM and OAUTHBEARER. Each listener turns away a side client that was not given the credentials."""

import time

import pytest

from partitioners import ConfigError, MetadataError, Producer, analysis
from partitioners.consumer import SqlStore
from tests.guarantees import history, naive, tool
from tests.guarantees.checker import EXACTLY_ONCE, check
from tests.guarantees.writers import finish, streaming, writers_for
from tests.support import ledger
from tests.support.broker import wait_until
from tests.support.clients import read_all
from tests.support.credentials import USER

STEADY = {"session.timeout.ms": 30_000, "heartbeat.interval.ms": 500}


@pytest.fixture(params=["tls", "scram", "oauth"])
def login(request, broker):
    return getattr(broker, request.param)


@pytest.fixture
def topic(new_topic, login):
    made = new_topic(4)
    made.servers, made.config = login, made.config | login | STEADY
    return made


def test_the_listener_wants_the_credentials(topic, login):
    wrong = {name: value for name, value in login.items() if not name.startswith(("ssl.key", "ssl.cert"))}
    if "sasl.password" in wrong:
        wrong["sasl.password"] += "-mistyped"
    wrong.pop("oauth_cb", None)
    settings = wrong | {"partitioner": "java", "partitioner.max.block.ms": 2000, "log_level": 0}
    with Producer(settings) as producer, pytest.raises(MetadataError):
        producer.produce(topic.name)


@pytest.mark.matrix
def test_the_producer_sees_that_a_topic_is_compacted(broker, login):
    compacted = broker.create_topic(3, config={"cleanup.policy": "compact"})
    with Producer(login | {"partitioner": "round_robin"}) as p, pytest.raises(ConfigError, match="compacted"):
        p.produce(compacted, key="k")


@pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
@pytest.mark.matrix
def test_a_consumer_with_a_store_and_dead_letters_follows_a_growth(broker, topic, engine):
    dead, errors = broker.create_topic(1), []
    ledger.create(engine)

    def handler(messages, connection):
        time.sleep(0.05 * (messages[0].partition() < 4))
        ledger.write(connection, topic.name, messages)
        if any(message.key() == b"bad" for message in messages):
            raise LookupError("no such order")

    options = {"store": SqlStore(engine), "dead_letter": dead, "retries": 0, "batch_size": 20}
    consumer = topic.start(handler, on_error=lambda error, _: errors.append(error), **options)
    [writer] = writers_for(topic, [200])
    wait_until(lambda: min(topic.committed()) >= 0)
    topic.send(["bad"])
    writer.burst(15)
    broker.grow_topic(topic.name, 6)
    with streaming([writer]):
        wait_until(lambda: writer.knows(6))
    sent = finish([writer])
    wait_until(lambda: len(ledger.read(engine, topic.name)) >= sum(map(len, sent.values())), 60, interval=0.2)
    wait_until(lambda: consumer.stats()["dead"])
    consumer.finish()
    check(sent, ledger.read(engine, topic.name), EXACTLY_ONCE)
    assert [letter.key() for letter in read_all(broker.bootstrap, dead)] == [b"bad"]
    assert {type(error) for error in errors} == {LookupError}


@pytest.mark.matrix
def test_the_command_grows_a_topic_and_a_later_group_learns_of_it(broker, topic, login):
    as_text = broker.as_principal(USER) if "oauth_cb" in login else login  # a command takes no callback
    sent, handled = history.grow_between_two_producers(broker, topic, as_text), []
    topic.consumer(history.slow_on_old_partitions(handled)).run(until_end=True)
    check(sent, handled, EXACTLY_ONCE)
    assert tool.run(as_text, "plan", "--topic", topic.name)["records"] == len(handled)
    assert tool.run(as_text, "audit", topic.name, status=1)["causes"] == ["topic_grew"]
    assert analysis.audit(topic.name, login).records == len(handled)
    naive.assert_a_plain_loop_reorders(topic, sent)


@pytest.mark.matrix
def test_a_managed_producer_follows_a_change(broker, topic, login):
    as_text = broker.as_principal(USER) if "oauth_cb" in login else login
    sent, handled = history.change_under_a_managed_producer(topic, producer=login, command=as_text), []
    topic.consumer(history.slow_on_old_partitions(handled)).run(until_end=True)
    check(sent, handled, EXACTLY_ONCE)
