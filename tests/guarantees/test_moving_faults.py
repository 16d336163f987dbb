"""Something goes wrong during each kind of change to a managed topic, and every group still keeps order.

`make slow` runs one case of each test, and `make matrix` all of them.
"""

import contextlib

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.guarantees import moving
from tests.guarantees.checker import AT_LEAST_ONCE, AT_LEAST_ONCE_WITH_OVERLAP, EXACTLY_ONCE, check
from tests.guarantees.moving import CRC32, JAVA, PATIENT, PODS, REGION
from tests.guarantees.writers import MANAGED
from tests.support import pod
from tests.support.clients import read_all
from tests.support.node import Node

#: The command's words, and its rule. Each moves keys of a topic that has CRC-32 and 4 partitions.
CHANGES = {
    "strategy": (["apply"], JAVA),
    "growth": (["grow", "--to", 6], None),
    "pins": (["apply"], CRC32 | {"partitioner.pins": "; ".join(f"BJ:{n}=3" for n in range(12))}),
}
SHORT_TIMEOUT = "--timeout", 12


class Run:
    """A managed topic under traffic, and the change that a test is to make."""

    def __init__(self, site, change, chance):
        self.site, self.relay, self.chance = site, site.relay, chance
        self._words, self._rule = CHANGES[change]
        site.command("apply", rule=CRC32)
        self._before = site.start_pods(MANAGED)

    def begin(self, *options):
        return self.site.begin(*self._words, *options, rule=self._rule)

    def change(self):
        self.begin().result()

    @contextlib.contextmanager
    def mid_change(self):
        """The change is proposed before the block, and cut after it."""
        with self.site.left_open() as proposed:
            command = self.begin()
            yield proposed()
            assert not self.is_cut()
        command.result()

    def add_pod(self, kind, settings):
        added = self.relay.start(kind, PATIENT | MANAGED | settings)
        self.relay.wait(lambda: added.acknowledged, "the new pod to send")
        return added

    def add_transactional_pod(self):
        return self.add_pod("transactions", {"transactional.id": self.site.topic.name})

    def wait_until_ready(self, proposal, pods):
        self.relay.wait(lambda: len(self.site.ready_for(proposal)) >= pods, f"{pods} pods to be ready")

    def is_cut(self):
        return any(cut["change"] is not None for cut in self.site.entries("cut"))

    def verify(self, promise=AT_LEAST_ONCE, groups=None):
        self.relay.wait(self.is_cut, "the cut")
        self.relay.wait(lambda: self.relay.flow() != self._before, "keys to move")
        return self.site.verify(promise, groups)


@pytest.fixture
def start(broker, new_topic, chance, change):
    with contextlib.ExitStack() as cleanup:

        def start(**options):
            return Run(
                cleanup.enter_context(moving.site(broker, new_topic(4), chance, **options)), change, chance
            )

        yield start


def one_of(*faults):
    """Every fault under every change."""
    marks = (
        pytest.mark.matrix(),
        pytest.mark.parametrize("change", CHANGES),
        pytest.mark.parametrize("fault", faults, ids=lambda fault: fault.__name__),
    )
    return lambda test: marks[0](marks[1](marks[2](test)))


def killed_before_it_proposes(run):
    """A growth has added its partitions by then, and waits for the group under `latest` to take them."""
    site, member = run.site, run.site.java.members[0]
    member.pause()
    command = run.begin(*SHORT_TIMEOUT)
    if "grow" in command.words:
        run.relay.wait(lambda: len(site.kafka.partitions(site.topic.name)) > 4, "the new partitions")
    command.kill()
    member.resume()
    assert max(run.relay.flow().values()) < 4
    assert site.entries("propose") == []
    run.change()


def killed_while_it_waits_for_a_producer(run):
    owner = run.add_transactional_pod()
    keep_from_being_ready(run, owner)
    command = run.begin(*SHORT_TIMEOUT)
    run.site.wait_for_entry("propose")
    command.kill()
    run.relay.tell(owner, pod.COMMIT)
    try_again_after_the_abort(run)


def killed_while_it_waits_for_a_group(run):
    with run.site.left_open() as proposed:
        command = run.begin(*SHORT_TIMEOUT)
        run.wait_until_ready(proposed(), len(PODS))
        command.kill()
    try_again_after_the_abort(run)


def try_again_after_the_abort(run):
    run.site.wait_for_entry("abort")
    run.relay.flow()
    assert not run.is_cut()
    run.change()


def killed_as_it_cuts(run):
    command = run.begin()
    run.relay.wait(run.is_cut, "the cut")
    command.end()


def frozen_past_its_deadline(run):
    """It wakes with watermarks that are out of date, and its cut must not count."""
    with run.site.left_open() as proposed:
        command = run.begin(*SHORT_TIMEOUT)
        run.wait_until_ready(proposed(), len(PODS))
        command.pause()
    run.site.wait_for_entry("abort")
    before = run.relay.flow()
    command.resume()
    assert command.wait() == 1, command.said()
    assert run.relay.flow() == before
    run.change()


def two_at_once(run):
    with run.site.left_open() as proposed:
        commands = run.begin(), run.site.begin("apply", rule=REGION)
        run.wait_until_ready(proposed(), len(PODS))
    statuses = [command.wait() for command in commands]
    assert 0 in statuses, [command.said() for command in commands]
    assert len({cut["change"] for cut in run.site.entries("cut")} - {None}) == statuses.count(0)


@one_of(
    killed_before_it_proposes,
    killed_while_it_waits_for_a_producer,
    killed_while_it_waits_for_a_group,
    killed_as_it_cuts,
    frozen_past_its_deadline,
    two_at_once,
)
@pytest.mark.slow
def test_the_tool_is(start, fault):
    run = start()
    fault(run)
    run.verify()


def killed_with_records_on_their_way(run):
    """Its lease still runs when the change begins."""
    victim = run.chance.choice(run.relay.pods)
    run.relay.wait(lambda: run.relay.unanswered(victim), "the pod to have records")
    run.relay.kill(victim)
    run.change()


def killed_while_it_holds_records(run):
    with run.mid_change() as proposal:
        run.wait_until_ready(proposal, len(PODS))
        run.relay.kill(run.chance.choice(run.relay.pods))


def frozen_past_its_lease(run):
    """It wakes to records that it must not place by the rule that it knows."""
    frozen = run.chance.choice(run.relay.pods)
    run.relay.rest(frozen)
    frozen.pause()
    run.change()
    frozen.takes_work = True
    run.relay.wait(lambda: len(run.relay.unanswered(frozen)) > 24, "the frozen pod to be given most keys")
    frozen.resume()


def starting_mid_change(run):
    with run.mid_change():
        kind = run.chance.choice(list(PODS))
        run.add_pod(kind, PODS[kind])


def stopping_mid_change(run):
    """It is told to stop while it holds records, and `close` must deliver them."""
    with run.mid_change() as proposal:
        run.wait_until_ready(proposal, len(PODS))
        leaving = run.chance.choice(run.relay.pods)
        run.relay.dismiss(leaving)
    run.relay.see_off(leaving)


def out_of_room_for_held_records(run):
    """It is then so slow that it would gather all the keys, so it goes once it has delivered what it has."""
    cramped = run.add_pod("Producer", {"queue.buffering.max.messages": 6, "linger.ms": 0})
    with run.mid_change():
        run.relay.wait(lambda: 6 in cramped.notes["full"], "a full hold queue")
    run.relay.stop(cramped)


@one_of(
    killed_with_records_on_their_way,
    killed_while_it_holds_records,
    frozen_past_its_lease,
    starting_mid_change,
    stopping_mid_change,
    out_of_room_for_held_records,
)
@pytest.mark.slow
def test_a_producer_is(start, fault):
    run = start()
    fault(run)
    run.verify()


@pytest.mark.matrix
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.slow
def test_a_producer_frozen_past_its_lease_with_records_on_their_way_keeps_its_own_order(start):
    """Those records land after the cut. Only its own fence covers them, which plain groups ignore."""
    run = start()
    frozen = run.add_pod("SerializingProducer", {"linger.ms": 2000})
    frozen.keeps_keys = True
    run.relay.wait(lambda: len(run.relay.unanswered(frozen)) > 24, "the pod to have most keys")
    frozen.pause()
    run.change()
    frozen.resume()
    run.relay.wait_for_every_key()
    run.relay.stop(frozen)
    run.verify(groups=[run.site.ordered])


def running(run, _):
    run.change()


def open_transaction(run, owner):
    run.relay.tell(owner, pod.KEEP_OPEN)
    run.relay.wait(lambda: owner.notes["open"] and len(run.relay.unanswered(owner)) > 18, "half of the keys")


def write(run, owner):
    before = len(owner.notes["written"])
    run.relay.tell(owner, pod.WRITE)
    run.relay.wait(lambda: len(owner.notes["written"]) > before, "its records to be in the log")


def keep_from_being_ready(run, owner):
    """Its open transaction would stop the plain groups, and so any proposal. They go first."""
    for group in (run.site.python, run.site.java):
        group.leave_all()
        run.site.groups.remove(group)
    open_transaction(run, owner)
    write(run, owner)


def open_before_the_change(run, owner):
    """Its records stop the plain groups, and so the tool proposes nothing."""
    open_transaction(run, owner)
    write(run, owner)
    command = run.begin()
    run.relay.wait(lambda: "to catch up" in command.said(), "the tool to wait")
    assert run.site.entries("propose") == []
    run.relay.tell(owner, run.chance.choice([pod.COMMIT, pod.ABORT]))
    command.result()


def open_at_the_proposal_and_committed(run, owner, ending=pod.COMMIT):
    keep_from_being_ready(run, owner)
    command = run.begin()
    proposal = run.site.wait_for_entry("propose")
    run.wait_until_ready(proposal, len(PODS))
    write(run, owner)
    assert (len(run.site.ready_for(proposal)), run.is_cut()) == (len(PODS), False)
    run.relay.tell(owner, ending)
    command.result()


def open_at_the_proposal_and_aborted(run, owner):
    open_at_the_proposal_and_committed(run, owner, pod.ABORT)


def begun_before_the_change_and_written_after_it(run, owner):
    open_transaction(run, owner)
    run.change()
    run.relay.tell(owner, pod.COMMIT)


def begun_mid_change(run, owner):
    with run.mid_change() as proposal:
        run.wait_until_ready(proposal, len(PODS) + 1)
        run.relay.wait(lambda: run.relay.unanswered(owner), "a transaction")


@one_of(
    running,
    open_before_the_change,
    open_at_the_proposal_and_committed,
    open_at_the_proposal_and_aborted,
    begun_before_the_change_and_written_after_it,
    begun_mid_change,
)
@pytest.mark.slow
def test_transactions_are(start, fault):
    run = start()
    fault(run, run.add_transactional_pod())
    run.verify()
    assert run.relay.aborted


def the_leader_of_the_changes(site):
    return site.kafka.partitions(site.placement_topic)[0].leader


def the_leader_of_the_leases(site):
    return site.kafka.partitions(site.placement_topic)[1].leader


def the_third_node(site):
    return min(set(site.kafka.nodes) - {the_leader_of_the_changes(site), the_leader_of_the_leases(site)})


@one_of(the_leader_of_the_changes, the_leader_of_the_leases, the_third_node)
@pytest.mark.slow
def test_a_broker_is_killed_that_is(own_nodes, start, fault):
    run = start()
    victim = fault(run.site)
    with run.site.left_open() as proposed:
        command = run.begin()
        proposed()
        own_nodes.take_down(victim, Node.kill)
    assert command.wait() in (0, 1), command.said()
    if command.wait() == 1:
        try_again_after_the_abort(run)
    run.relay.flow()
    own_nodes.heal()
    run.verify(AT_LEAST_ONCE_WITH_OVERLAP)


@pytest.mark.matrix
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("engine", ["postgresql"], indirect=True)
@pytest.mark.slow
def test_a_group_with_a_store_loses_a_member_behind_a_fence_and_another_group_is_rewound(start, engine):
    run = start(store=engine, batch_size=10, workers=8, lag=2)
    run.change()
    run.site.ordered.kill()
    run.site.ordered.join()
    sent = run.verify()

    records = read_all(run.site.kafka.bootstrap, run.site.topic.name)
    cut_at = next(cut["at_ms"] for cut in run.site.entries("cut") if cut["change"] is not None)
    for to_ms in (0, cut_at - 1000):
        later = [record for record in records if record.timestamp()[1] >= to_ms]
        offsets = rewind(run.site, f"{run.site.topic.name}-later", later)
        again = {
            (record.key().decode(), int(record.value()))
            for record in records
            if record.partition() in offsets and record.offset() >= offsets[record.partition()]
        }
        expected = {key: [number for number in sent[key] if (key, number) in again] for key in sent}
        check(expected, run.site.replay(f"{run.site.topic.name}-later"), EXACTLY_ONCE)


def rewind(site, group, records):
    """Set a group to each partition's first of these records, as kafka-consumer-groups.sh would."""
    offsets = {record.partition(): record.offset() for record in reversed(records)}
    with contextlib.closing(Consumer(site.topic.servers | {"group.id": group})) as plain:
        places = [TopicPartition(site.topic.name, *place) for place in offsets.items()]
        plain.commit(offsets=places, asynchronous=False)
    return offsets
