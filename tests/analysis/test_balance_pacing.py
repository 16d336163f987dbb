"""A watcher, stepped a minute at a time through made-up traffic."""

import math
from collections import deque
from itertools import pairwise

from partitioners.analysis.balance_pacing import Look, Pacer
from partitioners.analysis.balance_traffic import Sighting
from partitioners.analysis.balancing import choose_pins
from tests.analysis.balance_trials import JAVA, equal, judge
from tests.analysis.test_balancing import users, with_share

ZONES, MINUTE = [dict.fromkeys(range(6), 1.0)], 1000


def watched(minutes, *, is_paced=True, aborts=0, cooldown=600):
    """Return the minute and the pins of each attempt. The window is three minutes."""
    pacer, window, attempts = Pacer(cooldown, 0.05), deque(maxlen=3 * MINUTE), []
    pins, cut_at = {}, -math.inf
    for minute, keys in enumerate(minutes):
        offsets = range(minute * MINUTE, (minute + 1) * MINUTE)
        homes = JAVA.partition_many(keys, 6)
        window.extend(map(Sighting, keys, homes, users(200, MINUTE), [0] * MINUTE, offsets))
        plan = choose_pins(list(window), ZONES, pins, may_split=True)
        look = Look(cut_at, 60 * (minute - cut_at), pins, ZONES, list(window), {0: offsets.stop}, plan)
        objection = pacer.objection(look, 60 * minute)
        if plan.moves and not (is_paced and objection):
            pacer.note_attempt(60 * minute)
            attempts.append((minute, plan.pins))
            if len(attempts) > aborts:
                pins, cut_at = plan.pins, minute
                window.clear()
    return attempts


def even(minute):
    return equal(20_000, MINUTE, minute)


def test_steady_skew_is_confirmed_mended_once_and_left_alone():
    [(minute, pins)] = watched(equal(18, MINUTE, minute) for minute in range(25))
    assert minute == 1
    assert judge(equal(18, 50_000), 6, pins) < 1.05 < 1.3 < judge(equal(18, 50_000), 6)


def test_bursts_that_are_over_by_the_next_look_move_nothing():
    minutes = [with_share(b"batch%d" % m, 0.9 * (m % 7 == 6), even(m)) for m in range(22)]
    assert not watched(minutes, cooldown=0)
    assert len(watched(minutes, is_paced=False)) >= 3


def test_load_that_keeps_shifting_is_followed_no_faster_than_the_cool_down():
    minutes = [[b"%d" % (m // 3) + key for key in equal(9, MINUTE, m)] for m in range(32)]
    times = [minute for minute, _ in watched(minutes)]
    assert all(later - earlier >= 10 for earlier, later in pairwise(times))
    assert len(watched(minutes, is_paced=False)) > len(times) > 1


def test_a_key_is_split_while_it_is_heavy_and_joined_afterwards():
    attempts = watched(with_share(b"acme", 0.5 * (minute < 15), even(minute)) for minute in range(30))
    assert [len(pins.get(b"acme", ())) > 1 for _, pins in attempts] == [True, False]
    assert attempts[1][0] > 15


def test_an_aborted_change_is_tried_again_after_the_cool_down():
    attempts = watched((equal(18, MINUTE, minute) for minute in range(14)), aborts=1)
    assert [minute for minute, _ in attempts] == [1, 11]
