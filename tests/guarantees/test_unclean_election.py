"""A replica that fell behind becomes the leader, which cuts the log below the groups' commits."""

import itertools

import pytest

from partitioners.consumer import LogCut, SqlStore
from tests.guarantees.checker import AT_LEAST_ONCE, EXACTLY_ONCE, Fault, check, faults
from tests.support import ledger
from tests.support.broker import wait_until
from tests.support.node import Node

KEPT, CUT = range(100), range(100, 150)
#: The log then ends below the commit, or has grown past it again so that its offsets look valid.
NEW = {"short": range(1000, 1010), "regrown": range(1000, 1100)}
UNCLEAN = {"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}


class Reader:
    """One group. A real election is slow, so every kind of group goes through the same one."""

    def __init__(self, topic, new, engine, stays_up):
        self.topic, self.new, self.engine, self.stays_up = topic, new, engine, stays_up
        self.name = f"{topic.name}-{'store' if engine else 'offsets'}-{'up' if stays_up else 'down'}"
        self.handled, self.errors = [], []

    def start(self):
        def handler(message, connection=None):
            if connection is not None:
                ledger.write(connection, self.name, [message])
            self.handled.append(("k", int(message.value())))

        config = {"group.id": self.name, "session.timeout.ms": 30_000, "reconnect.backoff.max.ms": 500}
        options = {"store": SqlStore(self.engine)} if self.engine else {}
        self.consumer = self.topic.start(
            handler,
            config | {"log_level": 0, "heartbeat.interval.ms": 1000},
            on_error=lambda error, _: self.errors.append(error),
            commit_interval=0.2,
            **options,
        )

    def wait_for(self, number):
        wait_until(lambda: ("k", number) in self.handled, 90, f"{self.name} to handle {number}")

    def verify(self):
        sent = {"k": [*KEPT, *CUT, *self.new]}
        check(sent, self.handled, AT_LEAST_ONCE)
        repeats = faults(sent, self.handled).get(Fault.REPEATED, [])
        assert [number for _, number in repeats if number not in self.new] == [], self.name
        if self.engine:
            check(sent, ledger.read(self.engine, self.name), EXACTLY_ONCE)
        cuts = [(error.reached, error.resumed_at) for error in self.errors if isinstance(error, LogCut)]
        assert set(cuts) == {(CUT.stop, CUT.start)}, (self.name, self.errors)


@pytest.mark.parametrize("engine", ["postgresql"], indirect=True)
def test_a_group_goes_on_from_where_the_log_was_cut(own_nodes, new_topic, chance, engine):
    leader, follower = chance.sample(list(own_nodes.nodes), 2)
    topics = {new: new_topic(config=UNCLEAN, replicas=[leader, follower]) for new in NEW.values()}
    ledger.create(engine)
    cases = itertools.product(topics.items(), [None, engine], [False, True])
    readers = [Reader(topic, new, store, stays_up) for (new, topic), store, stays_up in cases]
    for topic in topics.values():
        send(topic, KEPT)
    own_nodes.take_down(follower, Node.stop)
    for topic in topics.values():
        send(topic, CUT)
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.wait_for(CUT[-1])
        wait_until(lambda r=reader: r.topic.committed(r.name) == [CUT.stop], what="the commit", interval=0.2)
        if not reader.stays_up:
            reader.consumer.finish()

    own_nodes.nodes[leader].kill()
    own_nodes.bring_back(follower)
    for new, topic in topics.items():
        wait_until(lambda t=topic: own_nodes.partitions(t.name)[0].leader == follower, 60, "the election")
        send(topic, new)
    for reader in readers:
        if not reader.stays_up:
            reader.start()
    for reader in readers:
        reader.wait_for(reader.new[-1])
        reader.consumer.finish()
        reader.verify()


def send(topic, numbers):
    topic.send(["k"] * len(numbers), numbers.start)
