"""An episode is some troubles that last, and a change of placement in the midst of them.

The seed fixes every choice, and they are all made before the episode starts, so that timing changes none.
"""

import contextlib
import itertools
import json
import os
import random
from collections import Counter
from functools import partial

from partitioners import admin
from tests.guarantees.tool import Command
from tests.soak import member, troubles, writer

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
_KINDS = ["frozen member", "frozen writer", "ended member", "killed writer", "keys", "outage", "database"]
PARKED, OUTPUT, BEHIND = "a parked key moves", "a KafkaStore's output moves", "a fence behind an outage"
#: Where parts meet, each with its group, its troubles and the topic that changes.
_MEETINGS = [
    (PARKED, "plain", [partial(troubles.failing_keys, group="plain", rank=10)], "bulk"),
    (PARKED, "sql", [partial(troubles.failing_keys, group="sql", rank=2)], "orders"),
    (OUTPUT, "audit", [], "derived"),
    (BEHIND, "plain", [partial(troubles.outage, group="plain")], "bulk"),
    (BEHIND, "sql", [partial(troubles.database_down), partial(troubles.outage, group="relay")], "orders"),
    (BEHIND, "audit", [partial(troubles.outage, group="audit")], "derived"),
]


class Script:
    """Iterating gives episodes without end. Every second one is a meeting."""

    def __init__(self, seed):
        self._chance = random.Random(seed)
        self._counts, self._rules = dict.fromkeys(TOPICS, 6), dict.fromkeys(TOPICS, _RULES[1])

    def __iter__(self):
        chance = self._chance
        kinds, brokers = (
            self._deck(_KINDS),
            self._deck(["kill", "kill", "pause", "stop", None, None, None, None]),
        )
        commands, tools = (
            self._deck(["apply", "grow", "balance", "balance"]),
            self._deck([None, None, "kill", "pause"]),
        )
        for name, group, own, topic in self._deck(_MEETINGS):
            extra = chance.choice([[], ["ended member"], ["killed writer"], ["frozen member"]])
            listed = own + self._troubles(extra, next(brokers))
            yield Episode(
                name,
                group,
                listed,
                self._change(chance.choice(["apply", "apply", "grow"]), topic),
                None,
                chance,
            )
            listed = self._troubles(dict.fromkeys(itertools.islice(kinds, 2)), next(brokers))
            yield Episode(
                "at random",
                None,
                listed,
                self._change(next(commands), chance.choice(TOPICS)),
                next(tools),
                chance,
            )

    def _deck(self, cards):
        """Deal every card before any comes again."""
        while True:
            yield from self._chance.sample(cards, len(cards))

    def _troubles(self, kinds, broker):
        chance, group = self._chance, self._chance.choice(list(member.GROUPS))
        choices = {
            "frozen member": partial(troubles.frozen, name=f"{group}-1"),
            "frozen writer": partial(troubles.frozen, name=f"{chance.choice(list(writer.KINDS))}-1"),
            "ended member": partial(
                troubles.ended_member, group=group, how=chance.choice(["kill", "kill", "stop"])
            ),
            "killed writer": partial(troubles.killed_writer, next_kind=chance.choice(list(writer.KINDS))),
            "keys": partial(
                troubles.failing_keys, group=chance.choice(member.PARKING), rank=chance.choice([5, 30, 200])
            ),
            "outage": partial(troubles.outage, group=group),
            "database": partial(troubles.database_down),
        }
        down = partial(troubles.broker, number=chance.randint(1, 3), how=broker)
        return [choices[kind] for kind in kinds] + [down] * bool(broker)

    def _change(self, command, topic):
        if command == "grow" and self._counts[topic] < _MOST_PARTITIONS:
            self._counts[topic] += self._chance.randint(1, 2)
            return {}, "grow", topic, "--to", self._counts[topic]
        if command == "balance":
            return {}, "balance", topic, "--window", "2m", "--least-gain", 0.01
        self._rules[topic] = self._chance.choice([rule for rule in _RULES if rule != self._rules[topic]])
        return self._rules[topic], "apply", topic


def _kind_of(trouble):
    whom = "writer" if trouble.keywords.get("name", "").removesuffix("-1") in writer.KINDS else "member"
    return (
        f"{trouble.func.__name__} {trouble.keywords.get('how', whom * ('name' in trouble.keywords))}".strip()
    )


class Episode:
    def __init__(self, name, group, listed, change, tool_trouble, chance):
        self.name, self.group, self.troubles = name, group, listed
        self.change, self.tool_trouble = change, tool_trouble
        self.tool_time, self.lingering = chance.uniform(1.5, 5), chance.choice([1, 1, 4, 12])
        self.changes_first = chance.random() < 0.3 and name == "at random"

    def play(self, site):
        site.wait_for_starts()
        named = [" ".join(map(str, [each.func.__name__, *each.keywords.values()])) for each in self.troubles]
        rule, *words = self.change
        site.say(
            f"{self.name}: {', '.join(named)}; {' '.join(map(str, words))} {rule.get('partitioner', '')}"
        )

        def begin():
            started = Command(site.settings | rule, *words, "--yes", "--timeout", 20)
            with contextlib.suppress(PermissionError):  # as for the busiest group
                os.setpriority(os.PRIO_PROCESS, started.pid, -5)
            return started

        with contextlib.ExitStack() as stack:
            if self.changes_first:
                tool = stack.enter_context(begin())
                site.wait(self.tool_time / 2)
            for trouble in self.troubles:
                stack.enter_context(trouble(site))
                site.events[_kind_of(trouble)] += 1
            outcome = self._outcome(site, tool if self.changes_first else stack.enter_context(begin()))
            site.say(f"  the tool: {outcome}")
            site.events[f"{words[0]}: {outcome.partition(',')[0]}"] += 1
            if self.group and outcome == "cut":
                site.events[self.name] += self._has_met(site)
            site.wait(self.lingering)
        # This can take minutes, and a trouble that lasted through it would look like a stall.
        site.kafka.heal()
        site.wait(3)

    def _has_met(self, site):
        """Say whether the meeting is seen to take place, while the troubles still last."""

        def is_parked_twice():
            parked = admin.list_parked(f"{self.group}.parked", self.group, site.settings).keys
            return max(Counter(each.key for each in parked).values(), default=0) > 1

        if not site.send_on(member.GROUPS[self.group]):
            return False
        if self.name == PARKED:
            return any(site.wait(3) or is_parked_twice() for _ in range(4))
        return self.name == OUTPUT or bool(site.waiting(self.group).any())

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
