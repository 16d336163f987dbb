"""Three pods that hand keys to each other, and four ways of reading them, for a test to move keys under."""

import contextlib
import json
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

from tests.guarantees import checker, tool
from tests.guarantees.group import Group, JavaGroup, PlainGroup
from tests.guarantees.relay import Relay
from tests.support.broker import wait_until

CRC32 = {"partitioner": "consistent_random"}
JAVA = {"partitioner": "java"}
REGION = {"partitioner": "region", "partitioner.regions": "BJ=50%; SH=25%; *=25%"}
PATIENT = {"reconnect.backoff.max.ms": 500, "log_level": 2}
#: Each pod lingers for another time, so that a change finds some records on their way.
PODS = {
    "Producer": {"linger.ms": 5},
    "SerializingProducer": {"linger.ms": 200},
    "AIOProducer": {"linger.ms": 50},
}
_CHANGES, _LEASES = 0, 1


class Site:
    def __init__(self, kafka, topic, relay, groups, cleanup):
        self.kafka, self.topic, self.relay, self.groups = kafka, topic, relay, groups
        self.ordered, self.python, self.java = groups
        self.placement_topic, self._cleanup = f"{topic.name}.placement", cleanup
        self._reader, self._read = None, {_CHANGES: [], _LEASES: []}

    def start_pods(self, settings, pods=PODS, **how):
        for kind, own in pods.items():
            self.relay.start(kind, PATIENT | own | settings, **how)
        self.relay.wait(lambda: all("started" in pod.notes for pod in self.relay.pods), "the pods to start")
        return self.relay.flow()

    def roll(self, settings, pods=None):
        for pod in list(pods or self.relay.pods):
            self.relay.roll(pod, settings)

    def begin(self, command, *arguments, rule=None):
        """Start the real command, and return it while it runs."""
        settings = self.topic.servers | (rule or {})
        started = tool.Command(settings, command, self.topic.name, "--yes", *arguments)
        self._cleanup.enter_context(started)
        self._cleanup.callback(lambda: print(*started.words[:2], started.said().partition('"plan"')[0]))
        return started

    def command(self, *arguments, rule=None):
        return self.begin(*arguments, rule=rule).result()

    def show(self):
        return tool.run(self.topic.servers, "show", self.topic.name)

    def entries(self, kind):
        """The log's entries of one kind, as a stock consumer and the stored format give them."""
        return [entry for entry in self._follow(_CHANGES) if entry["kind"] == kind]

    def wait_for_entry(self, kind, number=1):
        self.relay.wait(lambda: len(self.entries(kind)) >= number, f"{kind} number {number}")
        return self.entries(kind)[number - 1]

    def ready_for(self, proposal):
        return {lease["producer"] for lease in self._follow(_LEASES) if lease["ready"] == proposal["offset"]}

    @contextlib.contextmanager
    def left_open(self):
        """Gives a function that waits for the proposal, which cannot be cut before the block ends.

        The tool proposes only while the plain groups keep up. So the Python one stays a little behind
        the last moment at which there was no proposal, and then stops there.
        """

        def find_proposal():
            looked_at = time.time()
            if not (found := self.entries("propose")):
                self.python.hold_at(looked_at - 1)
            return found

        self.python.hold_at(time.time() - 1)
        yield lambda: self.relay.wait(find_proposal, "the proposal")[0]
        self.python.release()

    def replay(self, group):
        """Return what a group handles from its offsets to the end. It is slow on the even partitions."""
        handled = []

        def handler(message):
            time.sleep(0.001 * (message.partition() % 2 == 0))
            handled.append((message.key().decode(), int(message.value())))

        config = {"group.id": group, "session.timeout.ms": 30_000}
        self.topic.consumer(handler, config, workers=16).run(until_end=True)
        return handled

    def verify(self, promise=checker.AT_LEAST_ONCE, groups=None):
        """Stop the pods. No group, and no later replay, may have lost or reordered a record."""
        sent = self.relay.finish()
        for group in groups or self.groups:
            try:
                group.verify(sent, promise, self.relay.in_doubt)
            except AssertionError as error:
                error.add_note(f"in the group {group.name}")
                raise
        replayed = self.replay(f"{self.topic.name}-later")
        checker.check(sent, replayed, checker.EXACTLY_ONCE, self.relay.in_doubt)
        return sent

    def _follow(self, partition):
        if self._reader is None:
            config = {"group.id": "watcher", "enable.auto.commit": False, "fetch.wait.max.ms": 100}
            self._reader = Consumer(self.topic.without_login | PATIENT | config)
            self._cleanup.callback(self._reader.close)
            self._reader.assign(
                [TopicPartition(self.placement_topic, n, OFFSET_BEGINNING) for n in self._read]
            )
        read, end = self._read[partition], wait_until(lambda: self._watermarks(partition))[1]
        wait_until(lambda: self._take() or end <= (read[-1]["offset"] + 1 if read else 0), 60)
        return read

    def _watermarks(self, partition):
        with contextlib.suppress(KafkaException):  # while its leader changes
            return self._reader.get_watermark_offsets(TopicPartition(self.placement_topic, partition), 5)

    def _take(self):
        for message in self._reader.consume(1000, 0):
            if message.error() is None:
                where = {"offset": message.offset(), "at_ms": message.timestamp()[1]}
                self._read[message.partition()].append(json.loads(message.value()) | where)


@contextlib.contextmanager
def site(kafka, topic, chance, **options):
    """The groups run, and there is no pod yet. `options` are for the `OrderedConsumer` group."""
    options = {"lag": 3, "workers": 32, "commit_interval": 0.2} | options
    with contextlib.ExitStack() as cleanup:
        kinds = Group(topic, config=PATIENT, **options), PlainGroup(topic), JavaGroup(topic)
        groups = ordered, _, java = [cleanup.enter_context(group) for group in kinds]
        for group in (ordered, *groups):
            group.join()
        for group in groups:
            group.start(0)
        for group in (ordered, java):
            group.wait(lambda group=group: min(topic.committed(group.name)) >= 0, "the first commits")
        yield Site(kafka, topic, cleanup.enter_context(Relay(topic, chance)), groups, cleanup)
