"""Three producers and a group of three on one topic, for a test to disturb."""

import contextlib

from tests.guarantees import checker, naive
from tests.guarantees.group import Group
from tests.guarantees.writers import finish, streaming, writers_for

_PATIENT = {"reconnect.backoff.max.ms": 500, "log_level": 2}


class Scenario:
    def __init__(self, kafka, topic, group, writers):
        self.kafka, self.topic, self.group, self._writers = kafka, topic, group, writers
        self.has_grown = False
        #: How many records one member handles at once.
        self.most_running = 0
        #: What the promise had to tolerate, once the run is over.
        self.faults = {}

    def grow(self, count):
        """Return at once, so that a fault can come while the clients are learning of it."""
        self.kafka.grow_topic(self.topic.name, count)
        self.topic.partitions, self.has_grown = count, True

    def wait_until_every_partition_flows(self):
        count = self.topic.partitions
        self.group.wait(lambda: all(writer.knows(count) for writer in self._writers), "the producers")
        before = self.topic.committed()
        self.group.wait(
            lambda: all(now > max(then, 0) for now, then in zip(self.topic.committed(), before, strict=True)),
            "a commit on every partition",
        )


@contextlib.contextmanager
def running(kafka, topic, protocol, promise, store=None):
    """Records flow while the block runs. They must still flow after it, and the promise must hold."""
    writers = writers_for(topic, settings=_PATIENT)
    options = {"pause": 0.002, "commit_interval": 0.25, "workers": 8}
    if store:
        options |= {"store": store, "batch_size": 20, "workers": 2}
    with Group(topic, protocol, config=_PATIENT, **options) as group:
        scenario = Scenario(kafka, topic, group, writers)
        scenario.most_running = options["workers"] * options.get("batch_size", 1)
        group.start(3)
        with streaming(writers, 0.5):
            scenario.wait_until_every_partition_flows()
            yield scenario
            scenario.wait_until_every_partition_flows()
        for writer in writers:
            writer.burst(10)  # a backlog, in which one key's records lie close together
        sent = finish(writers)
        group.verify(sent, promise)
        scenario.faults = checker.faults(sent, group.handled())
    if scenario.has_grown:
        naive.assert_a_plain_loop_reorders(topic, sent)
    else:
        naive.assert_a_thread_pool_reorders(topic, sent)
