"""The soak's processes, and the watch that paces the writers and fails the run at the first fault."""

import contextlib
import re
import signal
import threading
import time
from collections import Counter, defaultdict

import numpy as np
import sqlalchemy as sa
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from partitioners import admin
from tests.soak import ledger, member, vitals, writer
from tests.support.child import ROOT, Child, python_line

#: The share of the records that each topic gets, and how many may wait for its slowest group.
SHARES, BACKLOGS = {"bulk": 0.98, "orders": 0.02}, {"bulk": 3_000_000, "orders": 100_000}
FIRST_COUNT = 6
WRITERS = (*(f"{kind}-1" for kind in writer.KINDS), "writer-2")
# A thread has died, or the product takes its own bytes for damaged.
_ALARMING = re.compile(
    "Exception in thread|Exception ignored|never retrieved|Fatal Python|CheckpointIgnored|LogCut"
    "|metadata of the commit|FenceIgnored|FenceUnreadable|ParkTopicDamaged|is passed over"
    "|RecordsExpired|If no later release"
)
_RECENT = 10_000_000
_EFFECTS = "CREATE TABLE effects (position bigserial PRIMARY KEY, records bytea NOT NULL)"


class Site:
    """Processes whose names end in 1 are never killed, so that a leak has time to show."""

    def __init__(self, kafka, database, directory, *, seed, records, rate, patience, plant=None):
        self.kafka, self.database, self.directory = kafka, database, directory
        self.seed, self.records, self.rate, self.patience, self.plant = seed, records, rate, patience, plant
        self.settings = {
            "bootstrap.servers": kafka.bootstrap,
            "reconnect.backoff.max.ms": 1000,
            "log_level": 3,
        }
        self.sent = {topic: ledger.Sent(directory, topic) for topic in SHARES}
        self.handled = {group: ledger.Handled(directory, group) for group in member.GROUPS}
        self.children, self.samples, self.events = {}, defaultdict(list), Counter()
        self.acknowledged, self.longest_wait = 0, 0
        self._lock, self._over, self._failure, self._marks = threading.RLock(), threading.Event(), None, {}
        self.diaries = {name: ledger.Diary(directory, name) for name in WRITERS}
        self._is_sending, self._granted = True, Counter()

    def __enter__(self):
        for topic in (*SHARES, "derived"):
            self.kafka.create_topic(FIRST_COUNT, topic)
            admin.apply(topic, self.settings | {"partitioner": "consistent_random"})
        for group in member.PARKING:
            self.kafka.create_topic(1, f"{group}.parked", {"retention.ms": "-1"})
        self._query(_EFFECTS)
        for group in member.GROUPS:
            for number in (1, 2):
                self.start_member(f"{group}-{number}")
        for kind in writer.KINDS:
            self.start_writer(f"{kind}-1", kind)
        self.start_writer("writer-2", "produce")
        self.started = time.monotonic()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        return self

    def __exit__(self, kind, *_):
        self._over.set()
        self._watcher.join()
        if kind is not None:
            self._leave_clues()
        for child in self.children.values():
            child.end()

    def start_member(self, name):
        group = name.partition("-")[0]
        self._start(name, member, str(self.directory), group, self.settings, self.database.url, self.plant)

    def start_writer(self, name, kind):
        self._start(name, writer, str(self.directory), name, kind, self.settings, self.seed)

    def take_out(self, name):
        """Return a process that is about to be ended, which the watch must not take for a crash."""
        with self._lock:
            return self.children.pop(name)

    def say(self, words):
        print(f"{time.strftime('%H:%M:%S')} {self.acknowledged:>12,}  {words}", flush=True)

    def wait(self, seconds, until=lambda: False):
        deadline = time.monotonic() + seconds
        while self._failure is None and not until() and time.monotonic() < deadline:
            time.sleep(0.2)
        if self._failure is not None:
            raise self._failure

    def wait_for_starts(self):
        """A process that is still importing would die of the signal that is meant to stop it."""

        def starting():
            return [
                n
                for n, child in self.children.items()
                if not (self.directory / f"{child.pid}.started").exists()
            ]

        self.wait(self.patience, lambda: not starting())
        assert not starting(), f"stalled at the start: {starting()}"

    def send_on(self, topic):
        """Have a few more rounds sent, whatever the backlog. Return whether one was acknowledged."""
        sent = self.sent[topic]
        first = sent.end
        self._granted[topic] = first + 4 * writer.ROUNDS[topic]

        def is_sent():
            return bool((sent.fates[first : sent.end] == ledger.ACKNOWLEDGED).any())

        self.wait(20, is_sent)
        return is_sent()

    def finish(self):
        """Let the groups catch up, stop everything, and judge what cannot be judged on the way."""
        self.wait_for_starts()
        self._is_sending = False
        for name in WRITERS:
            self.take_out(name).stop()
        self.wait(float("inf"), lambda: not any(self.waiting(group).any() for group in member.GROUPS))
        # What `sql` has been handed may yet be rolled back, and come again.
        self.wait(self.patience, lambda: "lost" not in self._faults_of_stores()["sql"])
        for name in list(self.children):
            self.take_out(name).stop()
        self._check_order()
        self._count()
        faults = self._faults_of_stores()
        faults["relay"] = ledger.faults_of_effects(self.sent["orders"], self._read("derived"), in_order=False)
        for group, topic in member.GROUPS.items():
            sent = self.sent[topic]
            shown = (sent.fates[: sent.end] == ledger.ABORTED) & (self.handled[group].marks[: sent.end] > 0)
            assert not shown.any(), f"{group}: {shown.sum()} aborted, yet handled"
            for kind, found in faults.get(group, {}).items():
                raise AssertionError(f"{group}: {len(found)} {kind}, such as {found[:5]}")
        for log in self.directory.glob("*.log"):
            alarms = list(filter(_ALARMING.search, log.read_text(errors="replace").splitlines()))
            assert not alarms, f"{log.name}: {alarms[:3]}"
        for name, samples in self.samples.items():
            assert not vitals.growing(samples), f"{name} grew: {vitals.growing(samples)}"

    def _start(self, name, module, *job):
        log = self.directory / f"{name}.log"
        with log.open("a") as out, self._lock:
            # On two cores among dozens of busy threads, the busiest group would set the pace. It needs root.
            line = ["nice", "-n", "-10"] * name.startswith("plain") + python_line(module, *job)
            self.children[name] = Child(
                line, name=name, explain=lambda: log.read_text()[-3000:], cwd=ROOT, stdout=out, stderr=out
            )

    def _watch(self):
        try:
            for turn in range(10**9):
                if self._over.wait(0.5):
                    return
                with self._lock:
                    for child in self.children.values():
                        child.check_alive()
                self._check_order()
                self._pace()
                if turn % 4 == 0:
                    self._sample()
                if turn % 10 == 0:
                    self._count()
                    self._check_progress()
        except Exception as failure:
            self._failure = failure

    def _check_order(self):
        for group, handled in self.handled.items():
            assert not (found := handled.overtaken()), f"{group}: {len(found)} out of order: {found[:5]}"

    def _pace(self):
        due = self.rate * (time.monotonic() - self.started)
        for topic, sent in self.sent.items():
            groups = [group for group, read in member.GROUPS.items() if read == topic]
            behind = max(
                np.count_nonzero(self.waiting(group, max(sent.end - _RECENT, 0))) for group in groups
            )
            paced = min(due * SHARES[topic], sent.end + BACKLOGS[topic] - behind)
            sent.allow(max(paced, self._granted[topic]))

    def _sample(self):
        with self._lock:
            for name, child in self.children.items():
                if name.endswith("-1") and self._is_sending:
                    self.samples[name].append(vitals.sample(child.pid))

    def _count(self):
        fates = (sent.fates[: sent.end] for sent in self.sent.values())
        self.acknowledged = sum(np.count_nonzero(each == ledger.ACKNOWLEDGED) for each in fates)

    def _check_progress(self):
        """A group's oldest waiting record must move on, and each writer must come round."""
        now = time.monotonic()
        for group in member.GROUPS:
            waiting = self.waiting(group)
            self._expect_change(f"{group}, at its record", int(waiting.argmax()) or -now, now)
        for name in WRITERS if self._is_sending else ():
            self._expect_change(f"{name}, at its turn", self.diaries[name].turns.item(), now)

    def _expect_change(self, what, mark, now):
        if self._marks.get(what, (None,))[0] != mark:
            self._marks[what] = mark, now
        waited = now - self._marks[what][1]
        self.longest_wait = max(self.longest_wait, waited)
        assert waited < self.patience, f"stalled or lost for {waited:.0f} s: {what} {mark}"

    def waiting(self, group, first=0):
        return self.handled[group].waiting(self.sent[member.GROUPS[group]], first)

    def _faults_of_stores(self):
        values = b"".join(row[0] for row in self._query("SELECT records FROM effects ORDER BY position"))
        return {"sql": ledger.faults_of_effects(self.sent["orders"], values, in_order=True)}

    def _query(self, statement):
        with sa.create_engine(self.database.url, poolclass=sa.NullPool).begin() as connection:
            result = connection.execute(sa.text(statement))
            return result.all() if result.returns_rows else None

    def _read(self, topic):
        """Return the topic's committed values, as a stock consumer finds them."""
        config = {"group.id": "judge", "enable.auto.commit": False, "enable.partition.eof": True}
        unfinished, values = set(self.kafka.partitions(topic)), bytearray()
        with contextlib.closing(Consumer(self.settings | config)) as consumer:
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
            while unfinished:
                for message in consumer.consume(10_000, 0.1):
                    if message.error() is None:
                        values += message.value()
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(message.partition())
        return values

    def _leave_clues(self):
        """Each process logs its threads' stacks, and each member its health."""
        for name, child in self.children.items():
            with contextlib.suppress(AssertionError):
                child.signal(signal.SIGUSR1)
                if name.partition("-")[0] in member.GROUPS:
                    child.signal(signal.SIGUSR2)
        time.sleep(1)
