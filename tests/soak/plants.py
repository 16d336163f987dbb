"""Faults to plant in a handler, which show that the soak would notice each kind."""

import _thread
import itertools
import os
import threading
import time

from tests.soak.ledger import RECORD

_CALLS_BEFORE = 20
_kept = []


def _swap(values):
    return b"".join(RECORD.pack(*record) for record in reversed(list(RECORD.iter_unpack(values))))


def _drop_a_last_record(values):
    """One of a rare key, which is likely to have no later record to give it away."""
    rarest = max(RECORD.iter_unpack(values), key=lambda record: record[2])
    return values.replace(RECORD.pack(*rarest), b"")


def _in_a_thread(work):
    return lambda values: threading.Thread(target=work).start() or values


def _leak(make):
    def leak(values):
        _kept.append(make())
        return values

    return leak


#: The group, what its handler does to its records, on which calls, and the failure that must follow.
PLANTS = {
    "order": ("plain", _swap, "once", "out of order"),
    "loss": ("plain", _drop_a_last_record, "once", "lost|out of order|stalled"),
    "loss in SQL": ("sql", lambda values: b"", "once", "sql: .* lost"),
    "loss in Kafka": ("relay", lambda values: b"", "once", "audit.*(out of order|lost)|lost.*audit"),
    "repeat in SQL": ("sql", lambda values: values * 2, "once", "sql: .* repeated"),
    "repeat in Kafka": ("relay", lambda values: values * 2, "once", "relay: .* repeated"),
    "crash": ("audit", lambda values: os.abort(), "once", "died of SIGABRT"),
    "thread's crash": ("audit", _in_a_thread(lambda: 1 / 0), "once", "Exception in thread"),
    "stall": ("sql", lambda values: time.sleep(3600), "once", "stalled"),
    "memory": ("plain", _leak(lambda: os.urandom(1 << 20)), "often", "memory"),
    "threads": ("plain", _leak(lambda: _thread.start_new_thread(time.sleep, (3600,))), "often", "threads"),
    "descriptors": ("plain", _leak(lambda: os.dup(2)), "often", "descriptors"),
}


def planted(name, group):
    where, fault, when, _ = PLANTS.get(name, (None,) * 4)
    if group != where:
        return lambda values: values
    calls = itertools.count()

    def handle(values):
        call = next(calls)
        is_due = call == _CALLS_BEFORE if when == "once" else call % 4 == 0
        return fault(values) if is_due else values

    return handle
