"""What a consumer makes of `TOPIC.placement`: ours under a pattern, a namesake, and one that is down."""

import json
import threading

import pytest

from partitioners.cluster import logs
from partitioners.consumer import OrderedConsumer, gatekeeper, identities, lookout, placements, starts
from tests.consumer.fenced import Handler, cut_log, fence, wait_for_waits, write
from tests.consumer.test_starts import KIP_848, LATEST
from tests.support.broker import wait_until

LEASE = json.dumps({"version": 1, "producer": "p", "length_ms": 0})


@pytest.fixture
def run():
    """Start a consumer. It must end with no error."""
    running, failures = [], []

    def start(*arguments, **options):
        consumer = OrderedConsumer(*arguments, **options)

        def target():
            try:
                consumer.run()
            except Exception as error:
                failures.append(error)

        running.append((consumer, threading.Thread(target=target)))
        running[-1][1].start()
        return consumer

    yield start
    for consumer, thread in running:
        consumer.stop()
        thread.join(60)
    assert failures == []


@pytest.mark.parametrize("config", [{}, {"partition.assignment.strategy": "cooperative-sticky"}, KIP_848])
def test_a_pattern_leaves_ours_out(new_topic, broker, config):
    topic, handler = new_topic(2), Handler()
    cut_log(broker, topic)
    write(topic, (1, LEASE), name=f"{topic.name}.placement")
    write(topic, (0, "order"))
    consumer = OrderedConsumer(
        topic.config | config, [f"^{topic.name}.*"], handler, on_error=handler.on_error
    )
    consumer.run(until_end=True)
    assert (handler.seen, handler.errors) == (["order"], [])


def test_ours_is_read_if_it_is_named(new_topic, broker):
    topic, handler = new_topic(2), Handler()
    cut_log(broker, topic)
    OrderedConsumer(topic.config, [f"^{topic.name}$", f"{topic.name}.placement"], handler).run(until_end=True)
    assert [json.loads(value)["kind"] for value in handler.seen] == ["cut"]


def test_an_empty_namesake_is_read_from_its_first_record(new_topic, broker, run, monkeypatch):
    monkeypatch.setattr(placements, "_LOOK_EVERY", 0.1)
    topic, handler = new_topic(1), Handler()
    name = broker.create_topic(2, f"{topic.name}.placement")
    config = topic.config | LATEST | {"partition.assignment.strategy": "cooperative-sticky"}
    run(config, [f"^{topic.name}.*"], handler)
    wait_until(lambda: topic.committed() == [0])
    write(topic, (1, '{"version":2,"kind":"banner"}'), name=name)
    assert handler.wait_for(1) == ['{"version":2,"kind":"banner"}']


def test_a_namesake_is_not_taken_for_a_log_of_changes(new_topic, broker, monkeypatch):
    topic, read, real = new_topic(1), [], logs.read
    monkeypatch.setattr(logs, "read", lambda side, name, *more: read.append(name) or real(side, name, *more))
    write(topic, (0, "banner"), name=broker.create_topic(1, f"{topic.name}.placement"))
    topic.send("a")
    assert (topic.drain(), read) == ([0], [])


def test_a_member_that_a_growth_gives_nothing_learns_that_the_topic_is_managed(
    new_topic, broker, monkeypatch
):
    monkeypatch.setattr(identities, "_WHILE_IDLE", 0.1)
    topic, handler, read, on_cuts = new_topic(2), Handler(), [], gatekeeper.Gatekeeper.on_cuts
    monkeypatch.setattr(
        gatekeeper.Gatekeeper, "on_cuts", lambda *args: on_cuts(*args) or read.append(args[2])
    )
    consumer = topic.start(handler, {"topic.metadata.refresh.interval.ms": 300_000})
    wait_until(lambda: min(topic.committed()) >= 0)
    cut_log(broker, topic, (3, {1: 0, 2: 0}, {0: 1}))
    broker.grow_topic(topic.name, 3)
    wait_until(lambda: any(read), timeout=15)
    write(topic, (0, "old"), (1, "new"))
    wait_for_waits(consumer, topic, {1: {0: 1}}, "cut")
    handler.release()
    assert handler.wait_for(2) == ["old", "new"]


def test_while_it_has_no_leader_headers_keep_order_and_then_its_cuts_do(cluster, run, monkeypatch):
    monkeypatch.setattr(starts, "_HISTORY_PATIENCE", 0.2)
    monkeypatch.setattr(lookout, "_WHILE_DOWN", 0.1)

    class Orders:
        name, partitions, servers = "orders", 12, {"bootstrap.servers": cluster.bootstrap_servers}

        def topics(self):
            return ["orders.placement"]

    topic, handler = Orders(), Handler()
    cluster.create_topic("orders.placement", 2)
    cut_log(topic, topic, (12, {2: 0}, {0: 1}))
    cluster.set_leader("orders.placement", 0, -1)
    write(topic, (0, "old"), (1, "fenced", fence(topic, {0: 1})), (2, "pointing", fence(topic, cut=2)))
    consumer = run(topic.servers | {"group.id": "g"}, ["orders"], handler, on_error=handler.on_error)
    causes = {"orders [1]": "fence", "orders [2]": "unread"}
    wait_until(lambda: consumer.stats()["waiting_causes"] == causes, timeout=30)
    assert "'orders.placement' cannot be read: it has no leader" in str(handler.errors[0])
    cluster.set_leader("orders.placement", 0, 1)
    wait_until(lambda: consumer.stats()["waiting"].get("orders [2]") == {0: 1})
    handler.release()
    assert handler.wait_for(3)[0] == "old"
