"""A group that parks, with no network, thread or clock. A seed chooses every step, kill and move.

The scheduler and the fate are the real ones. The park topic, the store, the group and the gates are models.
"""

import random
from collections import Counter, defaultdict, deque
from concurrent.futures import Future
from itertools import pairwise
from types import SimpleNamespace

from partitioners._native.schedule.scheduler import Scheduler
from partitioners._native.send.backports import new_message
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import Fenced
from partitioners.consumer.park_desk import Desk
from partitioners.consumer.park_entries import Summary, entry_in
from partitioners.consumer.park_ledger import Ledger
from partitioners.consumer.parking import Parking
from partitioners.consumer.partition import Partition
from partitioners.consumer.stopping import Stopping
from partitioners.consumer.stores import Claim
from partitioners.settings.fields import parse_field

KEYS, PARTITIONS = [b"a", b"b", b"c", b"d"], 3
BY_KEY = parse_field("order", "key", b":")


class Store:
    def __init__(self):
        self.epochs, self.checkpoints, self.marks = Counter(), {}, defaultdict(set)

    def claim(self, group, topic, number, start, topic_id=""):
        self.epochs[number] += 1
        checkpoint = self.checkpoints.setdefault(number, start)
        return Claim(self.epochs[number], checkpoint, sorted(self.marks[number]), None)

    def handle(self, group, partition, messages, dedupe, handler):
        marks = self._marks(partition)
        handler([message for message in messages if message.offset() not in marks], None)
        marks.update(message.offset() for message in messages)

    def save(self, group, partition, checkpoint):
        self.marks[partition.number] = {each for each in self._marks(partition) if each >= checkpoint.offset}
        self.checkpoints[partition.number] = checkpoint

    def _marks(self, partition):
        if partition.epoch != self.epochs[partition.place[1]]:
            raise Fenced
        return self.marks[partition.place[1]]


class Member:
    """It is also its fate's reader of the park topic, and its executor."""

    def __init__(self, world):
        self.world, self.chance = world, world.chance
        self.scheduler, self.partitions = Scheduler(world.batch_size), {}
        self.outbox, self.tasks, self.running = deque(), [], []
        self.known, self.survey, self.lag = Counter(), None, self.chance.choice([0, 0, 0.98])
        options = SimpleNamespace(
            group="group",
            park="parked",
            park_retry=1,
            store=world.store,
            order=BY_KEY,
            report=world.reports.append,
        )
        options.max_records, options.max_bytes = (
            self.chance.choice([4, 12, 400]),
            self.chance.choice([40, 10**6]),
        )
        options.commit_interval, options.drain_timeout = 0.2, 1
        parts = SimpleNamespace(options=options, scheduler=self.scheduler, partitions=self.partitions)
        parts.identities, parts.stopping = SimpleNamespace(of=lambda topic: "id"), Stopping()
        self.ledger = world.latest_summary()
        self.position = self.ledger.position
        desk = Desk("group", self.ledger, self.outbox.append, lambda: world.now)
        desk._patience = 1 + self.chance.random() / 2
        self.fate = Parking(parts, self.on_failure, None, desk, self, self, lambda: None)
        self.steps = [self.step, self.write, self.start_job, self.end_job] * 2
        self.steps += [self.fetch, self.do_task, self.commit_if_due, self.take_survey]

    def end(self):
        return len(self.world.log)

    def follow(self, timeout):
        if timeout:
            self.world.now += 0.02
            self.chance.choice([self.write, self.write, self.end_job])()
        elif self.chance.random() < self.lag:
            return []
        first = self.position
        self.position = min(self.end(), first + self.chance.choice([0, 0, 1, 1, 3, 50]))
        return [(offset, self.world.log[offset][0]) for offset in range(first, self.position)]

    def scan(self, scan):
        position = None
        while (position := scan.next_offset(position)) is not None:
            if position < self.end():
                scan.take(position, *self.world.log[position])
                position += 1
            else:
                scan.finish()

    def submit(self, call, *arguments):
        self.tasks.append((future := Future(), call, arguments))
        return future

    def write(self):
        """A letter whose answer is lost is stored again."""
        if self.outbox:
            key, value, headers = self.outbox[0] if self.chance.random() < 0.1 else self.outbox.popleft()
            message = new_message(key=key, value=value, headers=headers)
            self.world.log.append((entry_in("group", message), message))

    def do_task(self):
        if self.tasks:
            future, call, arguments = self.tasks.pop(self.chance.randrange(len(self.tasks)))
            future.set_result(call(*arguments))

    def step(self):
        self.fate.step(self.world.now)

    def fetch(self):
        for partition in self.partitions.values():
            for key, number, after in self.world.topic[partition.number][partition.position :][:2]:
                if any(
                    self.progress(other) < end for other, end in after.items() if other != partition.number
                ):
                    break
                where = {"topic": "t", "partition": partition.number, "offset": partition.position}
                message = new_message(**where, key=key, value=b"%d" % number, timestamp=(1, 1))
                self.scheduler.add(partition, partition.position, message, key)
                partition.position += 1

    def progress(self, number):
        own = self.partitions.get(("t", number))
        return max(self.known[number], own.tracker.offset if own else 0)

    def take_survey(self):
        if self.survey is None:
            self.survey = self.world.progress(), self.end() * self.world.catches_up
        if self.ledger.position >= self.survey[1]:
            self.known, self.survey = self.known | self.survey[0], None

    def start_job(self):
        if job := self.scheduler.take(None):
            self.running.append(job)

    def end_job(self):
        if not self.running:
            return
        job, world = self.running.pop(self.chance.randrange(len(self.running))), self.world
        try:
            if world.store:
                world.store.handle("group", job.queue, job.messages, None, world.handle)
                if self.chance.random() < 0.02:
                    raise ValueError("a task timed out in a commit that went through")
            else:
                world.handle(job.messages)
        except (ValueError, Fenced) as error:
            self.on_failure(job, error)
        else:
            self.scheduler.finish(job)

    def on_failure(self, job, error):
        self.scheduler.on_failed(job)
        if isinstance(error, Fenced):
            job.queue.is_open, job.queue.is_fenced = False, True
        if not job.queue.is_open:
            self.scheduler.rest(job)
        elif len(job.entries) > 1:
            for entry in job.entries:
                entry.runs_alone = True
            self.scheduler.rest(job)
            self.scheduler.put_back(job)
        else:
            self.fate.set_aside(job, error)

    def commit_if_due(self):
        if self.chance.random() < self.world.commit_rate:
            self.commit()

    def commit(self):
        for partition in self.partitions.values():
            if self.world.owners[partition.number] is self:
                self.world.commits[partition.number] = partition.checkpoint()
                if self.world.store and self.chance.random() < 0.5:
                    self.world.store.save("group", partition, partition.checkpoint())

    def assign(self, number):
        world, self.world.owners[number] = self.world, self
        claim = Claim(0, world.commits[number], [], None)
        claim = world.store.claim("group", "t", number, claim.checkpoint) if world.store else claim
        partition = self.partitions["t", number] = Partition("t", number, claim.checkpoint, claim.finished)
        partition.epoch, self.known = claim.epoch, self.known | world.progress()
        self.fate.on_assign([partition])

    def release(self, number):
        partition = self.partitions["t", number]
        self.scheduler.close(partition)
        self.fate.on_release([partition])
        while self.running:
            self.end_job()
        self.step()
        self.commit()
        self.known[number] = self.progress(number)
        self.scheduler.drop(self.partitions.pop(partition.place))


class World:
    def __init__(self, seed, *, has_store, catches_up=True):
        self.chance, self.now, self.catches_up = random.Random(seed), 1000.0, catches_up
        self.store, self.batch_size = Store() if has_store else None, self.chance.choice([None, None, 3])
        self.topic, self.log, self.reports = [[] for _ in range(PARTITIONS)], [], []
        self.homes = {key: self.chance.randrange(PARTITIONS) for key in KEYS}
        self.sent, self.fences, self.handled = Counter(), {}, defaultdict(list)
        self.commit_rate = self.chance.choice([1, 0.1, 0.02])
        #: Until when each bad record fails.
        self.bad = {}
        self.commits, self.owners = dict.fromkeys(range(PARTITIONS), Checkpoint(0)), {}
        self.members = [Member(self), Member(self)]
        #: What is left of members that were replaced: for each, the steps that it can still take.
        self.ghosts = deque(maxlen=3)
        for number in range(PARTITIONS):
            self.chance.choice(self.members).assign(number)

    def progress(self):
        return Counter({number: checkpoint.offset for number, checkpoint in self.commits.items()})

    def latest_summary(self):
        for entry, message in reversed(self.log):
            if isinstance(entry, Summary):
                return Ledger.of_summary(entry.upto, [message.value()])
        return Ledger()

    def handle(self, messages, connection=None):
        records = [(message.key(), int(message.value())) for message in messages]
        if any(self.now < self.bad.get(record, 0) for record in records):
            raise ValueError
        for key, number in records:
            self.handled[key].append(number)

    def produce(self):
        key = self.chance.choice([*KEYS, KEYS[0], KEYS[0]])
        if self.chance.random() < 0.1:
            self.bad[key, self.sent[key]] = self.now + self.chance.random() * 8
        self.topic[self.homes[key]].append((key, self.sent[key], self.fences.pop(key, {})))
        self.sent[key] += 1

    def move(self):
        key = self.chance.choice(KEYS)
        self.homes[key] = self.chance.randrange(PARTITIONS)
        self.fences[key] = dict(enumerate(map(len, self.topic)))

    def rebalance(self):
        number = self.chance.randrange(PARTITIONS)
        self.owners[number].release(number)
        self.chance.choice(self.members).assign(number)

    def replace(self):
        """A killed member's letters may still land. With a store, one that goes on in full does no harm."""
        old = self.members.pop(self.chance.randrange(len(self.members)))
        self.ghosts.append(old.steps if self.store and self.chance.random() < 0.5 else [old.write])
        self.members.append(Member(self))
        for partition in list(old.partitions.values()):
            self.chance.choice(self.members).assign(partition.number)

    def work(self):
        self.now += 0.005
        for number, owner in self.owners.items():
            if owner.partitions["t", number].is_fenced:  # by a dead member's claim that was stored again
                owner.release(number)
                owner.assign(number)
        self.chance.choice(
            self.chance.choice([member.steps for member in self.members] * 4 + [*self.ghosts])
        )()

    def run(self, steps=2500):
        events = [self.work, self.produce, self.move, self.rebalance, self.replace]
        for event in self.chance.choices(events, [1000, 30, 4, 3, 3], k=steps):
            event()
        for _ in range(400):
            for _ in range(250):
                self.work()
            is_committed = list(self.progress().values()) == list(map(len, self.topic))
            if is_committed and all(m.position == len(self.log) and not m.ledger.stays for m in self.members):
                return self
        raise AssertionError("the group never finished")

    def check(self):
        """With no store a key may go back to an earlier record, and then repeats all from there."""
        assert self.reports == []
        for key in KEYS:
            seen = self.handled[key] if self.store else list(dict.fromkeys(self.handled[key]))
            assert seen == list(range(self.sent[key])), f"{key}: {self.handled[key]}"
            steps = [later - earlier for earlier, later in pairwise(self.handled[key])]
            assert max(steps, default=1) <= 1, f"{key} repeats only some: {self.handled[key]}"
            assert self.handled[key][-1:] == seen[-1:], f"{key} ends on an old record: {self.handled[key]}"
