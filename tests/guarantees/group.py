"""A consumer group whose members are processes. Every wait fails at once if one of them has died."""

import contextlib
import json
import os
import tempfile
import time
from pathlib import Path

from tests.guarantees import checker
from tests.support import java, ledger, member, plain_member
from tests.support.broker import wait_until
from tests.support.child import ROOT, Child, python_line

_LINE_LENGTH = len(member.LINE % (b"", b""))
#: How long a group may handle nothing while it has work.
_STALL = 60


class Group:
    """`options` are the consumer's, with `pause` for a handler's mean seconds and an engine as `store`.

    Under `lag`, the even partitions' records are handled only once they are that many seconds old.
    """

    def __init__(self, topic, protocol="eager", *, name="", config=None, store=None, **options):
        self.name, self.members, self.store = topic.name + name, [], store
        self._directory = tempfile.TemporaryDirectory(prefix="group-")
        self._log, self._events = (Path(self._directory.name, file) for file in ("handled", "events"))
        self._log.touch()
        self._events.touch()
        if store:
            ledger.create(store)
            options["store"] = str(store.url)
        own = {"group.id": self.name, "topic.metadata.refresh.interval.ms": 500, "fetch.wait.max.ms": 250}
        config = {**topic.servers, **own, **member.PROTOCOLS[protocol], **(config or {})}
        self._line = python_line(member, config, topic.name, self._directory.name, options)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self._directory, contextlib.ExitStack() as stack:
            for child in self.members:
                stack.push(child)

    def join(self):
        self.members.append(Child(self._line, name=f"a member of {self.name}", cwd=ROOT))

    def start(self, size):
        """Return once that many members each have partitions."""
        for _ in range(size):
            self.join()
        self.wait(lambda: all(map(self.partitions_of, self.members)), "every member to have a partition")

    def leave(self, position=0):
        child = self.members[position]
        # Until it runs, a member has no signal handler to stop it cleanly.
        self.wait(lambda: self.assignments_of(child), "the member to run")
        self.members.pop(position).stop()

    def leave_all(self):
        while self.members:
            self.leave()

    def kill(self, position=0):
        self.members.pop(position).kill()

    @contextlib.contextmanager
    def stuck(self):
        """Under `lag`, no handler of an even partition ends before the block does."""
        flag = Path(self._directory.name, member.STUCK)
        flag.touch()
        yield
        flag.unlink()

    def partitions_of(self, child):
        owned = set()
        for pid, kind, partitions in self._read_events():
            if pid == child.pid and kind != "error":
                owned = owned | set(partitions) if kind == "assigned" else owned - set(partitions)
        return owned

    def assignments_of(self, child):
        return sum((pid, kind) == (child.pid, "assigned") for pid, kind, _ in self._read_events())

    def errors(self):
        return [detail for _, kind, detail in self._read_events() if kind == "error"]

    def count(self):
        return self._log.stat().st_size // _LINE_LENGTH

    def handled(self):
        lines = self._log.read_text().split("\n")[:-1]
        return [(key, int(number)) for key, number in map(str.split, lines)]

    def effects(self):
        return ledger.read(self.store, self.name)

    def wait(self, condition, what, timeout=90):
        def is_met():
            for child in self.members:
                child.check_alive()
            return condition()

        try:
            return wait_until(is_met, timeout, what, interval=0.1)
        except TimeoutError as error:
            error.add_note(f"{self.count()} records were handled. The last events:")
            error.add_note("\n".join(self._events.read_text().splitlines()[-12:]))
            raise

    def wait_for_progress(self, records=50):
        goal = self.count() + records
        self.wait(lambda: self.count() >= goal, f"{records} more records to be handled")

    def wait_for(self, sent):
        """Return once all that was sent has taken effect, or nothing has for too long."""
        wanted = {(key, number) for key, numbers in sent.items() for number in numbers}
        done = self.effects if self.store else self.handled
        count, counted_at = -1, 0

        def has_ended():
            nonlocal count, counted_at
            if count != self.count():
                count, counted_at = self.count(), time.monotonic()
                return False
            return (count >= len(wanted) and wanted <= set(done())) or time.monotonic() > counted_at + _STALL

        self.wait(has_ended, "the group to finish", timeout=240)

    def verify(self, sent, promise, in_doubt=frozenset()):
        """Let the group finish and stop. Handlers must keep the promise, and a store's writes be exact."""
        self.wait_for(sent)
        self.leave_all()
        checker.check(sent, self.handled(), promise, in_doubt)
        if self.store:
            checker.check(sent, self.effects(), checker.EXACTLY_ONCE, in_doubt)

    def _read_events(self):
        return map(json.loads, self._events.read_text().split("\n")[:-1])


class PlainGroup(Group):
    """Of confluent-kafka's own consumer, which knows nothing of fences."""

    def __init__(self, topic, name="-python"):
        super().__init__(topic, name=name)
        config = _plain_config(topic, self.name, "earliest") | {"topic.metadata.refresh.interval.ms": 500}
        self._line = python_line(plain_member, config | {"log_level": 2}, topic.name, self._directory.name)

    def hold_at(self, seconds):
        """It goes on running, but handles and commits nothing that was sent after this Unix time."""
        horizon = Path(self._directory.name, plain_member.HORIZON)
        draft = horizon.with_suffix(".new")
        draft.touch()
        os.utime(draft, (seconds, seconds))
        draft.replace(horizon)

    def release(self):
        Path(self._directory.name, plain_member.HORIZON).unlink()


class JavaGroup(Group):
    """Under `latest`, so it loses whatever reaches a new partition before it has a position there."""

    def __init__(self, topic):
        super().__init__(topic, name="-java")
        config = _plain_config(topic, self.name, "latest") | {"metadata.max.age.ms": 1000}
        pairs = (f"{name}={value}" for name, value in config.items())
        arguments = topic.name, self._directory.name, *pairs
        self._line = java.command("PlainMember", *arguments, extra_path=java.classes())


def _plain_config(topic, group, reset):
    own = {"group.id": group, "auto.offset.reset": reset, "isolation.level": "read_committed"}
    # It commits after each batch. Automatic commits this frequent would queue up at a busy broker.
    return topic.without_login | own | {"enable.auto.commit": "false", "heartbeat.interval.ms": 500}
