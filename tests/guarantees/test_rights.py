"""Each feature works with the rights that docs/security.md lists for it, and not with one fewer."""

import contextlib

import pytest
from confluent_kafka import murmur2

from partitioners import ConfigError, Producer
from partitioners.consumer import SqlStore
from tests.guarantees import history, rights, tool
from tests.guarantees.checker import EXACTLY_ONCE, check
from tests.guarantees.group import PlainGroup
from tests.guarantees.moving import CRC32, JAVA
from tests.guarantees.writers import MANAGED, Writer, finish, streaming
from tests.support.broker import wait_until
from tests.support.clients import deliver, read_all

FIRST_GROW = "A cluster's first `grow`"
UNSEEN = "the group was not seen"
REFUSAL = r"(?i)authori[sz]|forbidden|Grant .*Read on"


class Site:
    """A topic that the test prepares with every right, and that a feature uses through `login`."""

    def __init__(self, kafka, new_topic, directory, granted):
        name = rights.grant(kafka, granted)
        # A node that knows the topic knows the earlier ACLs too.
        self.kafka, self.topic, self.directory = kafka, new_topic(4, name=name), directory
        self.login = kafka.as_principal(name) | {"log_level": 0}
        self.reading = self.login | {"session.timeout.ms": 30_000}

    def producer(self, settings):
        return Producer(self.login | {"partitioner": "java"} | settings)

    def written(self, topic=None):
        return [record.key() for record in read_all(self.kafka.bootstrap, topic or self.topic.name)]


def produce(site, settings=None):
    with site.producer(settings or {}) as producer:
        deliver(producer, site.topic.name, ["k"])
    assert site.written() == [b"k"]


def transact(site):
    with site.producer({"transactional.id": site.topic.name}) as producer, producer.transaction():
        producer.produce(site.topic.name, key="k")
    assert wait_until(site.written) == [b"k"]


def check_for_compaction(site):
    site.kafka.delete_topic(site.topic.name)
    site.kafka.create_topic(4, site.topic.name, {"cleanup.policy": "compact"})
    with site.producer({"partitioner": "round_robin"}) as producer:
        try:
            producer.produce(site.topic.name, key="k")
        except ConfigError as error:
            refusal = str(error)
        else:
            refusal = "the record was sent"
    assert "compacted" in refusal


def consume(site, **options):
    site.topic.send("ab")
    assert sorted(site.topic.drain(site.reading, **options)) == [0, 1]
    assert sum(site.topic.committed()) == 2


def dead_letter(site):
    dead = site.kafka.create_topic(1, f"{site.topic.name}.dead")
    site.topic.send("k")
    site.topic.consumer(lambda _: 1 / 0, site.reading, retries=0, dead_letter=dead).run(until_end=True)
    assert site.written(dead) == [b"k"]


def consume_across_a_growth(site):
    site.topic.drain(site.reading)
    writer, handled = Writer(site.topic, "a", 100), []
    writer.burst(10)
    site.kafka.grow_topic(site.topic.name, 6)
    with streaming([writer]):
        wait_until(lambda: writer.knows(6))
    sent = finish([writer])
    site.topic.consumer(history.slow_on_old_partitions(handled), site.reading).run(until_end=True)
    check(sent, handled, EXACTLY_ONCE)


def start_after_grow(site):
    sent, handled = history.grow_between_two_producers(site.kafka, site.topic, site.topic.servers), []
    site.topic.consumer(history.slow_on_old_partitions(handled), site.reading).run(until_end=True)
    check(sent, handled, EXACTLY_ONCE)


def read_with_the_command(site, *command):
    site.topic.send("abc")
    assert tool.run(site.login, *command, site.topic.name)["records"] == 3


def grow(site):
    site.topic.send("abc")
    tool.grow(site.kafka, site.topic, 6, site.login)


def grow_again(site):
    tool.grow(site.kafka, site.topic, 5, site.topic.servers)
    site.kafka.wait_for_size(tool.GROWTH_TOPIC, 1)
    grow(site)


def adopt(site, login):
    assert tool.run(login | JAVA, "apply", site.topic.name, "--yes")["status"] == "stored"


def change(site, login, *command):
    """Returns the outcome. Nobody is writing, so it need not look for a writer with no lease."""
    return tool.run(login, *command, site.topic.name, "--yes", "--ignore-unleased")


def produce_managed(site):
    adopt(site, site.topic.servers)
    produce(site, MANAGED | {"partitioner.max.block.ms": 5000})


def consume_managed(site, partitions=4):
    if partitions > 4:
        site.kafka.grow_topic(site.topic.name, partitions)
    adopt(site, site.topic.servers)
    writer, handled = Writer(site.topic, "a", 500, rule=MANAGED), []
    writer.keys = [f"a{number}" for number in range(6 * partitions)]
    writer.burst(3)
    assert writer.producer.flush(30) == 0
    change(site, site.topic.servers | CRC32, "apply")
    writer.burst(2)
    sent = finish([writer])
    site.topic.consumer(history.slow_on_old_partitions(handled), site.reading).run(until_end=True)
    check(sent, handled, EXACTLY_ONCE)


def first_apply(site):
    site.topic.send("abc")
    adopt(site, site.login)


@contextlib.contextmanager
def managed_and_read(site):
    """The topic has an uneven load, and a running plain group that has yet to be released on it."""
    adopt(site, site.topic.servers)
    keys = [key for key in map(str, range(40)) if murmur2(key.encode(), 4) == 0]
    with Producer(site.topic.servers | MANAGED) as producer:
        deliver(producer, site.topic.name, keys * 200, value="0")
    with PlainGroup(site.topic, name="") as group:
        group.hold_at(0)
        group.start(1)
        yield group


def change_beside_a_group(site, *command):
    """While the group is behind, a change that can see it gives up."""
    with managed_and_read(site) as group:
        hurried = tool.Command(
            site.login, *command, site.topic.name, "--yes", "--ignore-unleased", "--timeout=1"
        )
        with hurried:
            assert hurried.wait() != 0, UNSEEN
            assert hurried.wait() == 1, hurried.said()
        group.release()
        assert change(site, site.login, *command)["status"] == "cut"


def show(site):
    with managed_and_read(site) as group:
        group.release()
        change(site, site.topic.servers | CRC32, "apply")
        status = tool.run(site.login, "show", site.topic.name)
    assert len(status["history"]) == 2
    assert [group["name"] for group in status["groups"]] == [site.topic.name], (
        f"{UNSEEN}: {status['warnings']}"
    )


FEATURES = {
    "Produce": produce,
    "Produce without idempotence": lambda site: produce(site, {"enable.idempotence": False}),
    "Transactions": transact,
    "The compacted-topic check": check_for_compaction,
    "Consume": consume,
    "Consume with a store": lambda site: consume(site, store=SqlStore(f"sqlite:///{site.directory}/db")),
    "Dead letters": dead_letter,
    "Consume across a growth": consume_across_a_growth,
    "Start a group after `grow`": start_after_grow,
    "`audit`": lambda site: read_with_the_command(site, "audit"),
    "`plan --topic`": lambda site: read_with_the_command(site, "plan", "--topic"),
    "`grow`": grow_again,
    FIRST_GROW: grow,
}
#: These take longer, so `make test` withholds one right of each, and `make matrix` every one.
MANAGED_FEATURES = {
    "Produce under `managed`": produce_managed,
    "Consume a managed topic": consume_managed,
    "Consume a managed topic with over 64 partitions": lambda site: consume_managed(site, 70),
    "A topic's first `apply`": first_apply,
    "A later `apply`": lambda site: change_beside_a_group(site, "apply", "-Xpartitioner=consistent_random"),
    "`grow` on a managed topic": lambda site: change_beside_a_group(site, "grow", "--to", 5),
    "`balance`": lambda site: change_beside_a_group(site, "balance"),
    "`show`": show,
}
FEATURES |= MANAGED_FEATURES
#: How a feature fails for lack of a right, where that is not the broker's refusal.
QUIET_FAILURES = {
    ("The compacted-topic check", "DescribeConfigs on the topic"): "the record was sent",
    **{(feature, "Describe on each group that reads it"): UNSEEN for feature in FEATURES},
}


def cases(is_wanted):
    """Each feature with all of its rights, and then without each one."""
    for feature, listed in rights.documented().items():
        if is_wanted(feature):
            yield pytest.param(feature, None, id=feature)
            marks = [pytest.mark.slow if feature in MANAGED_FEATURES else pytest.mark.matrix("feature")]
            for right in listed:
                yield pytest.param(feature, right, id=f"{feature}, less {right}", marks=marks)


def attempt(kafka, new_topic, directory, feature, withheld):
    granted = [right for right in rights.documented()[feature] if right != withheld]
    site = Site(kafka, new_topic, directory, granted)
    if withheld is None:
        FEATURES[feature](site)
    else:
        with pytest.raises(Exception, match=QUIET_FAILURES.get((feature, withheld), REFUSAL)):
            FEATURES[feature](site)


def test_the_manual_lists_the_features_that_are_tested():
    assert list(rights.documented()) == list(FEATURES)


@pytest.mark.parametrize(("feature", "withheld"), list(cases(lambda feature: feature != FIRST_GROW)))
def test_a_feature(broker, new_topic, tmp_path, feature, withheld):
    attempt(broker, new_topic, tmp_path, feature, withheld)


@pytest.mark.parametrize(("feature", "withheld"), list(cases(lambda feature: feature == FIRST_GROW)))
def test_a_cluster_that_has_never_had_a_growth(own_nodes, new_topic, tmp_path, feature, withheld):
    attempt(own_nodes, new_topic, tmp_path, feature, withheld)


def test_a_producer_says_once_that_it_may_not_check_for_compaction(broker, new_topic, tmp_path, caplog):
    site = Site(broker, new_topic, tmp_path, rights.documented()["Produce"])
    with site.producer({"partitioner": "round_robin", "topic.metadata.refresh.interval.ms": 100}) as producer:
        deliver(producer, site.topic.name, ["k"])
        for count in (5, 6):  # each proves a further refresh
            broker.grow_topic(site.topic.name, count)
            wait_until(lambda last=count - 1: last in deliver(producer, site.topic.name, ["k"] * 6))
    assert [r.levelname for r in caplog.records if "DescribeConfigs" in r.getMessage()] == ["WARNING"]
