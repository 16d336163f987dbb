"""Plays a script on a producer with a cluster of its own, and writes down all that a user could see."""

import copy
import os
import threading
import time
from collections import defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from confluent_kafka import KafkaError, KafkaException

from tests.support.clients import PRODUCE_API, FaultyCluster, read_all
from tests.support.scripts import LARGEST, TOPICS

# Records leave only in a flush, so the queue's length does not depend on timing.
_SETTINGS = {"enable.idempotence": True, "linger.ms": 20_000, "log_level": 0, "message.max.bytes": LARGEST}
_SETTINGS |= {"retry.backoff.ms": 1, "retry.backoff.max.ms": 10}
Played = namedtuple("Played", "outcomes reports records")
Report = namedtuple("Report", "manner is_in_caller error fields")


class CallbackError(Exception):
    pass


def play(kind, settings, script):
    """Return what each step gave, the reports by partition, and the records by partition."""
    with closing(FaultyCluster(1)) as cluster:
        for topic, partitions in TOPICS.items():
            cluster.create_topic(topic, partitions)
        player = Player(cluster, kind, settings)
        try:
            outcomes = [_outcome(getattr(player, name), *arguments) for name, *arguments in script]
        finally:
            player.drain("close")
        return Played(outcomes, dict(player.reports), player.read_back())


class Player:
    def __init__(self, cluster, kind, settings):
        self._cluster, self._started, self._caller = cluster, time.time(), threading.current_thread()
        self.reports = defaultdict(list)
        config = _SETTINGS | {"bootstrap.servers": cluster.bootstrap_servers} | self._with_callbacks(settings)
        if not hasattr(kind, "close"):  # the stock class of confluent-kafka 2.12
            kind = type(kind.__name__, (kind,), {"close": lambda producer: producer.flush() == 0})
        self._producer = kind(config)

    def warm_up(self):
        """Until it has used a topic, the stock client does not know its partitions."""
        for topic, partitions in TOPICS.items():
            for partition in range(partitions):
                self._producer.produce(topic, partition=partition)
        return self.drain("flush", 30)

    def produce(self, record):
        return self._producer.produce(**self._with_callbacks(record))

    def produce_batch(self, topic, messages, options):
        messages = copy.deepcopy(messages)
        queued = self._producer.produce_batch(topic, messages, **self._with_callbacks(options))
        return queued, [_error(message.get("_error")) for message in messages]

    def length(self):
        return len(self._producer)

    def call(self, method, *arguments):
        return getattr(self._producer, method)(*arguments)

    def drain(self, method, *arguments):
        """Repeat a call until no callback raises. librdkafka puts the rest of that batch last."""
        marks, has_raised = self._marks(), False
        while True:
            try:
                result = self.call(method, *arguments)
                break
            except CallbackError:
                has_raised = True
        if has_raised:
            self._ignore_order_since(marks)
        return CallbackError if has_raised else result

    def purge(self, in_queue):
        """librdkafka purges a partition in one part or two, and then reports the newer part first."""
        marks = self._marks()
        self._producer.purge(in_queue, True, False)  # confluent-kafka has `blocking` the wrong way round
        outcome = len(self._producer) > 0, bool(self.drain("poll", 0))
        self._ignore_order_since(marks)
        return outcome

    def abort(self):
        marks = self._marks()
        self.drain("abort_transaction", 30)
        self._ignore_order_since(marks)

    def close_from_another_thread(self):
        def close():
            self._caller = threading.current_thread()
            return self.call("close")

        with ThreadPoolExecutor(1) as other:
            return other.submit(close).result()

    def fork(self):
        if not (child := os.fork()):
            os._exit(0)
        return os.waitpid(child, 0)[1]

    def fail_next_request(self, error):
        self._cluster.fail_requests(PRODUCE_API, getattr(KafkaError, error))

    def lose_leader(self, topic):
        self._cluster.set_leader(topic, 0, -1)

    def restore_leader(self, topic):
        self._cluster.set_leader(topic, 0, 1)

    def read_back(self):
        found = defaultdict(list)
        for topic in TOPICS:
            for record in read_all(self._cluster.bootstrap_servers, topic):
                found[topic, record.partition()].append(self._fields(record))
        return dict(found)

    def _marks(self):
        return {place: len(reports) for place, reports in self.reports.items()}

    def _ignore_order_since(self, marks):
        for place, reports in self.reports.items():
            reports[marks.get(place, 0) :] = sorted(reports[marks.get(place, 0) :], key=repr)

    def _with_callbacks(self, arguments):
        named = {"callback", "on_delivery"} & set(arguments)
        return arguments | {name: self._callback(arguments[name]) for name in named}

    def _callback(self, manner):
        def callback(error, message):
            is_in_caller = threading.current_thread() is self._caller
            report = Report(manner, is_in_caller, _error(error), self._fields(message))
            self.reports[message.topic(), message.partition()].append(report)
            if manner == "raise":
                raise CallbackError
            if manner == "produce" and message.value() != b"echo":
                # To its own partition, since partitions report in any order.
                self._producer.produce(message.topic(), "echo", partition=message.partition())

        return callback

    def _fields(self, message):
        names = "topic", "partition", "offset", "key", "value", "headers", "leader_epoch", "__len__"
        kind, timestamp = message.timestamp()
        is_now = self._started - 1 <= timestamp / 1000 <= time.time() + 1
        return {name: getattr(message, name)() for name in names} | {
            "error": _error(message.error()),
            "timestamp": (kind, "now" if is_now else timestamp),
            "latency": type(message.latency()),
        }


def _outcome(call, *arguments):
    try:
        return call(*arguments)
    except KafkaException as error:
        return type(error), _error(error.args[0])
    except Exception as error:
        return type(error), str(error)


def _error(error):
    return error and (error.code(), error.str(), error.retriable(), error.fatal(), error.txn_requires_abort())
