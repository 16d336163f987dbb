"""Both releases at once: consumers in one group, and producers on one topic."""

import pytest

from partitioners import admin
from tests.guarantees import naive, tool
from tests.guarantees.checker import AT_LEAST_ONCE, EXACTLY_ONCE, check
from tests.guarantees.group import Group
from tests.guarantees.writers import MANAGED, STABLE, streaming
from tests.support.broker import wait_until
from tests.support.child import ROOT, Child
from tests.support.clients import read_all
from tests.upgrade import jobs
from tests.upgrade.releases import FIRST, TODAY, environment
from tests.upgrade.writer import Writer

pytestmark = pytest.mark.slow
SLOW = {"workers": 2, "pause": 0.003, "commit_interval": 0.1}
JAVA = {"partitioner": "java"}


class MixedGroup(Group):
    def add(self, *releases):
        """Return once every member has partitions."""
        for release in releases:
            name = f"a member of release {release!r}"
            self.members.append(Child(self._line, name=name, cwd=ROOT, env=environment(release)))
        self.start(0)


def one_writer_of_each(start, topic, **options):
    return [Writer(start(release), topic, release[0], **options) for release in (FIRST, TODAY)]


def finish(writers):
    return {key: numbers for writer in writers for key, numbers in writer.finish().items()}


@pytest.mark.parametrize(
    ("protocol", "engine", "has_store"),
    [
        *((protocol, "sqlite", False) for protocol in ("eager", "cooperative", "KIP-848")),
        *((protocol, "postgresql", True) for protocol in ("eager", "cooperative", "KIP-848")),
        ("cooperative", "sqlite", True),
    ],
    indirect=["engine"],
)
def test_a_group_is_rolled_forwards_and_back_under_traffic(new_topic, start, protocol, engine, has_store):
    topic = new_topic(4)
    writers = one_writer_of_each(start, topic)
    # With a store even a kill repeats no write. Without one, a member that stops cleanly repeats nothing.
    store = {"store": engine, "batch_size": 10} if has_store else {}
    with MixedGroup(topic, protocol, **SLOW, **store) as group:
        group.add(FIRST, FIRST)
        with streaming(writers, 0.4):
            for release, kills in ((TODAY, False), (TODAY, has_store), (FIRST, False), (FIRST, has_store)):
                group.add(release)
                group.wait_for_progress(200)
                group.kill() if kills else group.leave()
            group.wait_for_progress(200)
        sent = finish(writers)
        group.verify(sent, AT_LEAST_ONCE if has_store else EXACTLY_ONCE)
    naive.assert_a_thread_pool_reorders(topic, sent)


@pytest.mark.parametrize(
    ("members", "grower", "rule", "counts", "has_store"),
    [
        ((FIRST, FIRST), TODAY, STABLE, (6, 9), False),
        ((TODAY, TODAY), FIRST, STABLE, (6, 9), False),
        ((FIRST, TODAY), FIRST, JAVA, (8, 16), False),
        ((FIRST, TODAY), TODAY, STABLE, (6, 9), True),
    ],
    ids=["old group", "new group", "mixed group", "mixed group with a store"],
)
@pytest.mark.parametrize("engine", ["postgresql"], indirect=True)
def test_producers_share_a_topic_that_grows(
    broker, new_topic, start, engine, members, grower, rule, counts, has_store
):
    topic, process = new_topic(4), start(grower)
    writers = one_writer_of_each(start, topic, rule=rule)
    store = {"store": engine, "batch_size": 10} if has_store else {}
    with MixedGroup(topic, "cooperative", lag=1, **SLOW, **store) as group:
        group.add(*members)
        group.wait(lambda: min(topic.committed()) >= 0, "the first commits")
        for count in counts:
            for writer in writers:
                writer.burst(10)
            with streaming(writers, 0.4):
                process.call(jobs.grow, topic.servers | rule, topic.name, count)
                broker.wait_for_size(topic.name, count)
            wait_until(lambda count=count: all(writer.knows(count) for writer in writers))
            for writer in writers:
                writer.burst(3)
        sent = finish(writers)
        group.verify(sent, EXACTLY_ONCE)
    naive.assert_a_plain_loop_reorders(topic, sent)
    for release in (FIRST, TODAY):
        later = topic.config | {"group.id": f"{topic.name}-{release}"}
        check(sent, start(release).call(jobs.consume, later, topic.name), EXACTLY_ONCE)


def test_a_producers_keys_pass_to_the_other_release_and_back_across_growths(broker, new_topic, start):
    topic, sent = new_topic(4), {}
    for release, count in ((FIRST, 6), (TODAY, 9), (FIRST, 11)):
        writer = Writer(start(release), topic, "a", sent=sent)
        writer.burst(10)
        broker.grow_topic(topic.name, count)
        wait_until(lambda writer=writer, count=count: writer.knows(count))
        writer.burst(3)
        sent = writer.finish()
    with MixedGroup(topic, "cooperative", **SLOW) as group:
        group.add(FIRST, TODAY)
        group.verify(sent, EXACTLY_ONCE)
    naive.assert_a_plain_loop_reorders(topic, sent)


@pytest.mark.parametrize("members", [(FIRST, FIRST), (TODAY, FIRST)], ids=["old group", "mixed group"])
def test_a_managed_change_waits_for_a_group_with_an_old_member(new_topic, start, members):
    topic = new_topic(4)
    tool.run(topic.servers | JAVA, "apply", topic.name, "--yes")
    writer = Writer(start(TODAY), topic, "a", rule=MANAGED)
    with MixedGroup(topic, lag=2, **SLOW) as group:
        group.add(*members)
        with streaming([writer], 0.4):
            group.wait_for_progress(400)
            result = tool.run(topic.servers | {"partitioner": "murmur3"}, "apply", topic.name, "--yes")
            assert result["status"] == "cut"
            group.wait_for_progress(400)
        sent = writer.finish()
        group.verify(sent, EXACTLY_ONCE)
    naive.assert_a_plain_loop_reorders(topic, sent)


def test_a_managed_change_is_refused_while_an_old_producer_writes(new_topic, start):
    topic = new_topic(4)
    tool.run(topic.servers | JAVA, "apply", topic.name, "--yes")
    writers = [Writer(start(FIRST), topic, "a", rule=JAVA), Writer(start(TODAY), topic, "b", rule=MANAGED)]
    with streaming(writers), pytest.raises(ValueError, match="lease"):
        admin.apply(topic.name, topic.servers | {"partitioner": "murmur3"})
    finish(writers)


def test_a_fence_that_an_old_consumer_copies_to_its_dead_letters_stops_nobody(broker, new_topic, start):
    topic, dead = new_topic(4), new_topic(2)
    writer = Writer(start(TODAY), topic, "a")
    writer.burst(3)
    broker.grow_topic(topic.name, 6)
    wait_until(lambda: writer.knows(6))
    writer.burst(3)
    sent = writer.finish()
    start(FIRST).call(
        jobs.consume, topic.config, topic.name, failing=set(sent), retries=0, dead_letter=dead.name
    )
    assert any("partitioners.fence" in dict(each.headers()) for each in read_all(broker.bootstrap, dead.name))
    check(sent, jobs.consume(dead.config, dead.name), EXACTLY_ONCE)
