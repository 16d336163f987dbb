"""What goes wrong. An episode is some troubles that last, and a change of placement in the midst of them.

The seed fixes every choice, and they are all made before the episode starts, so that timing changes none.
"""

import contextlib
import json
import random
from functools import partial

from tests.guarantees.tool import Command
from tests.soak import member, writer
from tests.support.node import Node

TOPICS = ("bulk", "orders", "derived")
_MOST_PARTITIONS = 16
_RULES = [
    {"partitioner": "java"},
    {"partitioner": "consistent_random"},
    {"partitioner": "stable", "partitioner.base": 3},
    {"partitioner": "region", "partitioner.regions": "BJ=35%; SH=25%; *=40%"},
    {"partitioner": "weighted", "partitioner.weights": "0-1=3; *=1"},
    {"partitioner": "java", "partitioner.pins": "BJ:0-0=1; BJ:1-0=2; SH:2-1=3"},
    {"partitioner": "hot_key", "partitioner.route.by": "prefix", "partitioner.hot.mode": "isolate"}
    | {"partitioner.hot.keys": "BJ=0-1", "partitioner.hot.subkey": "key"},
]


@contextlib.contextmanager
def broker(site, number, how):
    site.kafka.take_down(number, getattr(Node, how))
    yield
    site.kafka.heal()


@contextlib.contextmanager
def frozen(site, name):
    site.children[name].pause()
    yield
    site.children[name].resume()


@contextlib.contextmanager
def ended_member(site, group, how):
    getattr(site.take_out(f"{group}-2"), how)()
    yield
    site.start_member(f"{group}-2")


@contextlib.contextmanager
def killed_writer(site, next_kind):
    site.take_out("writer-2").kill()
    site.start_writer("writer-2", next_kind)
    yield


@contextlib.contextmanager
def failing_keys(site, group, rank):
    site.handled[group].troubles[1:] = rank, rank + 2
    site.wait(5)  # by when they are parked
    yield
    site.handled[group].troubles[1:] = 0


@contextlib.contextmanager
def outage(site, group):
    site.handled[group].troubles[0] = True
    yield
    site.handled[group].troubles[0] = False


@contextlib.contextmanager
def database_down(site):
    site.database.crash()
    yield
    site.database.start()


def _trouble(chance, kind):
    group = chance.choice(list(member.GROUPS))
    choices = {
        "broker": partial(broker, number=chance.randint(1, 3), how=chance.choice(["kill", "pause", "stop"])),
        "frozen member": partial(frozen, name=f"{group}-1"),
        "frozen writer": partial(frozen, name=f"{chance.choice(list(writer.KINDS))}-1"),
        "ended member": partial(ended_member, group=group, how=chance.choice(["kill", "kill", "stop"])),
        "killed writer": partial(killed_writer, next_kind=chance.choice(list(writer.KINDS))),
        "keys": partial(failing_keys, group=chance.choice(member.PARKING), rank=chance.choice([5, 30, 200])),
        "outage": partial(outage, group=group),
        "database": partial(database_down),
    }
    return choices[kind]


_KINDS = [
    "broker",
    "frozen member",
    "frozen writer",
    "ended member",
    "killed writer",
    "keys",
    "outage",
    "database",
]
#: Where parts meet. Each is the troubles and the topic that changes, and a backfill runs through all of them.
_MEETINGS = {
    "a parked key moves": [
        ([partial(failing_keys, group="plain", rank=10)], "bulk"),
        ([partial(failing_keys, group="sql", rank=2)], "orders"),
    ],
    "a KafkaStore's output moves": [([], "derived")],
    "a fence behind an outage": [
        ([partial(outage, group="plain")], "bulk"),
        ([partial(database_down), partial(outage, group="relay")], "orders"),
        ([partial(outage, group="audit")], "derived"),
    ],
}


def episodes(seed):
    """Yield episodes without end. Every second one is a meeting."""
    chance, counts = random.Random(seed), dict.fromkeys(TOPICS, 6)
    meetings = [(name, *each) for name, cases in _MEETINGS.items() for each in cases]
    while True:
        for name, troubles, topic in chance.sample(meetings, len(meetings)):
            extra = chance.sample(
                ["broker", "ended member", "killed writer", "frozen member"], chance.randint(0, 1)
            )
            troubles = troubles + [_trouble(chance, kind) for kind in extra]
            yield Episode(
                name, troubles, _change(chance, topic, counts, ["apply", "apply", "grow"]), None, chance
            )
            troubles = [_trouble(chance, kind) for kind in chance.sample(_KINDS, chance.randint(1, 3))]
            change = _change(chance, chance.choice(TOPICS), counts, ["apply", "grow", "balance", "balance"])
            yield Episode("at random", troubles, change, chance.choice([None, None, "kill", "pause"]), chance)


def _change(chance, topic, counts, commands):
    command, rule = chance.choice(commands), chance.choice(_RULES)
    if command == "grow" and counts[topic] < _MOST_PARTITIONS:
        counts[topic] += chance.randint(1, 2)
        return {}, "grow", topic, "--to", counts[topic]
    if command == "balance":
        return {}, "balance", topic, "--window", "2m", "--least-gain", 0.01
    return rule, "apply", topic


class Episode:
    def __init__(self, name, troubles, change, tool_trouble, chance):
        self.name, self.troubles, self.change, self.tool_trouble = name, troubles, change, tool_trouble
        self.tool_time, self.lingering = chance.uniform(1.5, 5), chance.choice([1, 1, 4, 12])
        self.changes_first = chance.random() < 0.3 and name == "at random"

    def play(self, site):
        named = [" ".join(map(str, [each.func.__name__, *each.keywords.values()])) for each in self.troubles]
        rule, *words = self.change
        site.say(
            f"{self.name}: {', '.join(named)}; {' '.join(map(str, words))} {rule.get('partitioner', '')}"
        )
        begin = partial(Command, site.settings | rule, *words, "--yes", "--timeout", 20)
        with contextlib.ExitStack() as stack:
            if self.changes_first:
                tool = stack.enter_context(begin())
                site.wait(self.tool_time / 2)
            for trouble in self.troubles:
                stack.enter_context(trouble(site))
                site.events[" ".join([trouble.func.__name__, trouble.keywords.get("how", "")]).strip()] += 1
            outcome = self._outcome(site, tool if self.changes_first else stack.enter_context(begin()))
            site.say(f"  the tool: {outcome}")
            site.events[f"{words[0]}: {outcome.partition(',')[0]}"] += 1
            site.events[f"cut while {self.name}"] += outcome == "cut"
            site.wait(self.lingering)
        site.wait(3)

    def _outcome(self, site, tool):
        if self.tool_trouble:
            site.wait(self.tool_time, tool.is_over)
            if self.tool_trouble == "kill" and not tool.is_over():
                tool.end()
                return "killed"
            with contextlib.suppress(AssertionError):  # it has just ended
                tool.pause()
                site.events["frozen tool"] += 1
                site.wait(self.lingering * 2)
                tool.resume()
        site.wait(site.patience, tool.is_over)
        assert tool.is_over(), f"the tool stalled: {tool.said()}"
        assert tool.wait() in (0, 1, 2), f"the tool crashed: {tool.said()}"
        assert "Traceback" not in tool.said(), f"the tool crashed: {tool.said()}"
        if tool.wait() == 2:
            return f"refused, {tool.said().strip().splitlines()[-1][:200]}"
        result = json.loads(tool.printed())
        result = result.get("change") or result
        return ", ".join(filter(None, [result.get("status") or result.get("verdict"), result.get("reason")]))
