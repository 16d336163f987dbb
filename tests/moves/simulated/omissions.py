"""Ways to leave one step of the protocol out, each with the promise that it has to break."""

import dataclasses
import math
from typing import NamedTuple
from unittest import mock

from partitioners.moves import marks, survey
from partitioners.moves.arrivals import Arrivals
from partitioners.moves.changes import Changes, Cut
from partitioners.moves.cutting import Cutting
from partitioners.moves.following import Following
from partitioners.moves.gates import Gates
from partitioners.moves.holds import Holds
from partitioners.moves.marks import Marks
from partitioners.moves.plain_groups import PlainGroups
from partitioners.moves.roster import Roster
from tests.moves.simulated.client import Client
from tests.moves.simulated.managed_producer import ManagedProducer
from tests.moves.simulated.member import Member
from tests.moves.simulated.promises import Lost, Reordered, Stalled


class Omission(NamedTuple):
    scenario: str
    breaks: type
    owner: object
    name: str
    #: Stands in for that function of the owner's, and is given it as its first argument.
    stand_in: object

    def applied(self):
        real = getattr(self.owner, self.name)
        return mock.patch.object(
            self.owner, self.name, lambda *given, **named: self.stand_in(real, *given, **named)
        )


def giving(result):
    return lambda *_, **__: result


def no_backlog(collect, client):
    collect(client)
    return 0


def read_then_write(_, producer, ready):
    yield from producer._catch_up()
    return (yield from producer._write(ready))


def only_leases_read_before(wait, cutting):
    known, unready = set(cutting.roster.holders), cutting.roster.unready
    cutting.roster.unready = lambda proposal: [h for h in unready(proposal) if h.lease.producer in known]
    return wait(cutting)


def only_this_cuts_fence(cut, cutting, ends, starts):
    after = {partition: ends[partition] for partition in cutting._sources}
    return dataclasses.replace(cut(cutting, ends, starts), after=after, fenced=sorted(starts))


def starting_with_no_fence(start, following, topic, cut, plan):
    start(following, topic, cut, plan)
    following.holds.marks = Marks()


def trusting_the_newest_cut(on_cut, following, cut, plan, now):
    is_missed, owe = following.ready != cut.change, following.holds.marks.owe
    with mock.patch.object(following.holds.marks, "owe", giving(None) if is_missed else owe):
        on_cut(following, cut, plan, now)


def never_running_out(renew, holds, good_until):
    renew(holds, math.inf if good_until > 0 else good_until)


def every_cut_counts(apply, changes, entry):
    if isinstance(entry, Cut) and changes.cut and entry.base == changes.cut.offset:
        changes.open, changes.cut = None, entry
        return True
    return apply(changes, entry)


def commits_up_to_the_end(_, groups, spans):
    yield from ()
    return sorted(spans)


def own_ends_last(real, plan):
    found = yield from real(plan)
    return dataclasses.replace(found, own_ends=(yield survey.Read("high", plan.held)))


def committing_it_alone(revoke, member, number):
    member._gates.has_waited, has_waited = False, member._gates.has_waited
    revoke(member, number)
    if member._gates:
        member._gates.has_waited = has_waited


def _of_a_producer(scenario):
    steps = {
        "holding": (Holds, "_would_move", giving(False)),
        "waiting for acknowledgements": (Client, "collect", no_backlog),
        "the fence": (Marks, "_headers", giving([])),
        "waiting behind the fence's record": (marks, "_has_stayed", giving(True)),
        "marking again after a failure": (Marks, "_on_carried", lambda real, m, p, at: real(m, p, at or 0)),
        "marking again after an abort": (Marks, "on_transaction_end", giving(None)),
        "a producer's own fence": (Holds, "on_ends", lambda real, holds, move, _: real(holds, move, {})),
    }
    return {f"{step} ({scenario})": Omission(scenario, Reordered, *way) for step, way in steps.items()}


_MANAGED = {
    "writing the lease before reading": (Reordered, ManagedProducer, "_write_then_read", read_then_write),
    "holding once the lease has run out": (Reordered, Holds, "renew", never_running_out),
    "the fence of a producer that starts later": (Reordered, Following, "__init__", starting_with_no_fence),
    "the fence of cuts that were missed": (Reordered, Following, "on_cut", trusting_the_newest_cut),
    "ending a transaction under its placement": (
        Stalled,
        Following,
        "on_propose",
        lambda real, *given, **_: real(*given),
    ),
    "keeping a later transaction back whole": (Stalled, Holds, "keep_all", giving(None)),
    "proposing before reading the leases": (
        Reordered,
        Cutting,
        "wait_for_producers",
        only_leases_read_before,
    ),
    "waiting for producers": (Reordered, Roster, "unready", giving([])),
    "waiting for the plain group": (Reordered, Cutting, "wait_for_groups", giving(())),
    "waiting for its assignment": (Lost, Cutting, "wait_for_assignment", giving(())),
    "excusing it from markers and aborted records": (
        Stalled,
        PlainGroups,
        "_unhandled",
        commits_up_to_the_end,
    ),
    "the cumulative fence": (Reordered, Cutting, "cut", only_this_cuts_fence),
    "letting the first decision count": (Reordered, Changes, "_apply", every_cut_counts),
    "committing together after a fence": (Reordered, Member, "revoke", committing_it_alone),
}
_GROWN = {
    "the made-up wait": (Reordered, Arrivals, "settles_at", giving(0)),
    "reading a new partition's end first": (Reordered, survey, "survey", own_ends_last),
    "the made-up wait's deadlock rule": (Stalled, Gates, "_break_circles", giving([])),
}
#: These show in one run in hundreds or thousands, so only `make slow` looks for them.
RARE = {
    "the fence of cuts that were missed",
    "ending a transaction under its placement",
    "the cumulative fence",
    "committing together after a fence",
    "letting the first decision count",
    "reading a new partition's end first",
    "a producer's own fence (managed)",
    "waiting behind the fence's record (managed)",
    "marking again after an abort (managed)",
    "marking again after a failure (grown)",
    "marking again after an abort (grown)",
}
OMISSIONS = {
    **_of_a_producer("managed"),
    **{step: Omission("managed", *way) for step, way in _MANAGED.items()},
    **_of_a_producer("grown"),
    **{step: Omission("grown", *way) for step, way in _GROWN.items()},
}
