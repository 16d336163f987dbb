"""Kafka to Kafka on three nodes, while members and brokers come and go. The output is read as committed."""

import contextlib

import pytest

from tests.guarantees.checker import EXACTLY_ONCE, Fault, check, faults
from tests.support import relaying
from tests.support.broker import wait_until
from tests.support.child import ROOT, Child, python_line
from tests.support.member import PROTOCOLS
from tests.support.node import Node

KEYS, STEP, PATIENCE = 100, 2000, 120
SETTINGS = {"transaction.timeout.ms": 5000}


class Pipeline(contextlib.ExitStack):
    """Member processes that copy a topic. With no `settings` they use a plain producer."""

    def __init__(self, broker, topic, protocol, settings):
        super().__init__()
        self.broker, self.members, self.sent = broker, [], {}
        self._topic, self._output, self._records = topic, broker.create_topic(3), 0
        config = topic.servers | {"group.id": topic.name} | PROTOCOLS[protocol]
        self._line = python_line(relaying, config, topic.name, self._output, 0.005, settings)

    def join(self):
        self.members.append(self.enter_context(Child(self._line, cwd=ROOT)))

    def get_busy(self):
        """Return when the members have begun on new records, so that a fault finds them at work."""
        first = self._records
        self._records += STEP
        self.sent = relaying.fill(self._topic, self._records, KEYS, first)
        self._wait(lambda: self._committed() > first)

    def finish(self):
        self._wait(lambda: self._committed() == self._records)

    def written(self):
        """A dead member's open transaction hides what follows it, until the broker aborts it."""
        found = []

        def is_whole():
            found[:] = relaying.written(self.broker, self._output)
            return len(set(found)) >= self._records

        self.finish()
        with contextlib.suppress(TimeoutError):  # the checker names what is missing
            wait_until(is_whole, 30, interval=0.5)
        return found

    def _committed(self):
        return sum(max(offset, 0) for offset in self._topic.committed())

    def _wait(self, condition):
        wait_until(lambda: any(member.check_alive() for member in self.members) or condition(), PATIENCE)


def rebalances(pipeline):
    for _ in range(2):
        pipeline.join()
        pipeline.get_busy()
        pipeline.get_busy()
        pipeline.members.pop(0).stop()
        pipeline.get_busy()


def kills(pipeline):
    for _ in range(2):
        pipeline.members.pop().kill()
        pipeline.join()
        pipeline.get_busy()


def zombie(pipeline):
    [frozen] = pipeline.members
    frozen.pause()
    pipeline.join()
    pipeline.finish()
    frozen.resume()
    pipeline.get_busy()
    pipeline.members.pop().stop()
    pipeline.get_busy()


@pytest.mark.matrix
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("fault", [rebalances, kills, zombie], ids=lambda fault: fault.__name__)
def test_each_output_is_written_once_and_in_order(broker, new_topic, fault, protocol):
    with Pipeline(broker, new_topic(4), protocol, SETTINGS) as pipeline:
        pipeline.join()
        pipeline.get_busy()
        fault(pipeline)
        written = pipeline.written()
    check(pipeline.sent, written, EXACTLY_ONCE)


@pytest.mark.slow
def test_a_plain_producer_repeats_its_output_after_a_kill(broker, new_topic):
    topic = new_topic(4)
    with Pipeline(broker, topic, "eager", None) as pipeline:
        pipeline.join()
        pipeline.get_busy()
        pipeline.members.pop().kill()
        pipeline.join()
        assert Fault.REPEATED in faults(pipeline.sent, pipeline.written())


@pytest.mark.matrix
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("how", [Node.kill, Node.stop], ids=lambda how: how.__name__)
@pytest.mark.slow
def test_brokers_that_restart_lose_and_repeat_nothing(own_nodes, new_topic, chance, how, protocol):
    with Pipeline(own_nodes, new_topic(4), protocol, SETTINGS) as pipeline:
        pipeline.join()
        for number in chance.sample(list(own_nodes.nodes), 2):
            pipeline.get_busy()
            own_nodes.take_down(number, how)
            pipeline.finish()
            own_nodes.heal()
        written = pipeline.written()
    check(pipeline.sent, written, EXACTLY_ONCE)
