"""Delivers the records of a producer that is never flushed: when it is dropped, and at exit."""

import _thread
import functools
import logging
import os
import sys
import time
import weakref
from typing import Any

from confluent_kafka import cimpl

from partitioners import exits
from partitioners._native.send.users import Phase
from partitioners.producer.closing import Closing
from partitioners.producer.notices import log

#: How long the records get, in seconds.
PATIENCE = 10.0
_TURN = 0.02
_LEFT = "%s with %d record(s) undelivered, for %s: no broker took them in time, or their transaction is open"
_UNHOOKED = (
    "this release of billiard gives us no way to deliver what is queued when a worker process ends. "
    "Call the producer's close() from Celery's worker_process_shutdown signal"
)
_open: weakref.WeakKeyDictionary[Closing, weakref.ref[cimpl.Producer]] = weakref.WeakKeyDictionary()
_dropped: dict[Closing, cimpl.Producer] = {}


def register(producer: cimpl.Producer, closing: Closing) -> None:
    if "multiprocessing.util" in sys.modules:
        _register_with_multiprocessing(os.getpid())
    _open[closing] = weakref.ref(producer)


@functools.cache
def _register_with_multiprocessing(process: int) -> None:
    """Its children run no atexit handler."""
    util = sys.modules["multiprocessing.util"]
    _add_exit_hooks()
    # A child forgets them as it starts, which may be after it has imported a module with a producer in it.
    util.register_after_fork(_add_exit_hooks, lambda add: add())


def _add_exit_hooks() -> None:
    sys.modules["multiprocessing.util"].Finalize(None, _deliver_all, exitpriority=0)
    if "billiard.pool" in sys.modules:
        _add_billiard_hook()


def _add_billiard_hook() -> None:
    """A child of Celery's pool skips the finalizers too: it calls its worker's `on_exit`, then `os._exit`."""
    process = sys.modules["billiard.process"].current_process()
    worker: Any = getattr(process, "_target", None)
    if not hasattr(worker, "on_exit"):
        if "PoolWorker" in process.name:
            log.error(_UNHOOKED)
        return
    earlier = worker.on_exit

    def on_exit(*arguments: object) -> None:
        try:
            if earlier is not None:
                earlier(*arguments)  # Celery's worker_process_shutdown, whose receivers may produce
        finally:
            _deliver_all()

    worker.on_exit = on_exit


def on_drop(producer: cimpl.Producer, closing: Closing) -> None:
    """For `__del__`, so it takes no lock and does not wait."""
    has_work = _has_leftovers(closing) or _has_untold_failures(closing, producer)
    if closing in _dropped or not (has_work or closing.watcher.leases.are_held):
        return
    if sys.is_finalizing():
        return _wait_at_the_last(closing)
    closing.link.abandon()
    _dropped[closing] = producer
    try:
        _thread.start_new_thread(_see_out, (closing,))
    except RuntimeError:  # the interpreter is exiting
        _see_out(closing)


def _wait_at_the_last(closing: Closing) -> None:
    """For records from an exit handler that ran after ours. Only librdkafka's threads are still running."""
    deadline = time.monotonic() + PATIENCE
    if closing.is_given_up or not _may_deliver(closing):
        return
    while closing.link.backlog() and time.monotonic() < deadline:
        time.sleep(_TURN)
    if left := closing.drain.undelivered():
        closing.is_given_up = True
        log.error(_LEFT, "the program exits", left, closing.drain.undelivered_topics())


def _may_deliver(closing: Closing) -> bool:
    return not (closing.users.is_forked or closing.is_transactional) and closing.users.current == Phase.OPEN


def _has_leftovers(closing: Closing) -> bool:
    return _may_deliver(closing) and closing.drain.undelivered() > 0


def _has_untold_failures(closing: Closing, producer: cimpl.Producer) -> bool:
    """Whether a failure may be among the reports that nobody has polled for."""
    if closing.users.current != Phase.OPEN:
        return False
    return closing.keeper.has_unseen or bool(closing.link.failures and closing.drain.length(producer))


def _see_out(closing: Closing) -> None:
    """Keep a dropped producer until its records are acknowledged. No callback runs."""
    deadline, producer = time.monotonic() + PATIENCE, _dropped[closing]
    try:
        if closing.link.failures > closing.link.unseen and closing.drain.length(producer):
            text = "a producer that has had failures was dropped before its callbacks ran. Call flush() first"
            closing.notices.say(logging.WARNING, text)
        while _has_leftovers(closing) and time.monotonic() < deadline:
            closing.drain.advance(producer)
            time.sleep(_TURN)
        _log_what_is_left(closing, "a producer was dropped")
        closing.watcher.leases.stop()
    finally:
        del _dropped[closing]


@exits.register
def _deliver_all() -> None:
    dropped = _dropped.copy()
    found = {closing: ref() for closing, ref in _open.copy().items()} | dropped
    ours = {closing: producer for closing, producer in found.items() if producer is not None}
    deadline = time.monotonic() + PATIENCE
    left = [c for c in ours if _has_leftovers(c) or (_may_deliver(c) and _has_untold_failures(c, ours[c]))]
    try:
        while left and time.monotonic() < deadline:
            left = [closing for closing in left if _flush(closing, ours[closing])]
    finally:  # after Ctrl-C too
        for closing in ours:
            if not closing.users.is_forked and closing.users.current == Phase.OPEN:
                _log_what_is_left(closing, "the program exits")
                leases = closing.watcher.leases
                leases.stop() if closing in dropped else leases.leave()
        _open.clear()


def _flush(closing: Closing, producer: cimpl.Producer) -> bool:
    try:
        return closing.drain.flush(producer, _TURN) > 0 and _may_deliver(closing)
    except Exception as error:
        if closing.users.current != Phase.OPEN:
            return False
        closing.notices.say(logging.ERROR, "a callback raised at exit: %s", repr(error))
        return _has_leftovers(closing)


def _log_what_is_left(closing: Closing, occasion: str) -> None:
    closing.keeper.log_unseen()
    if left := closing.drain.undelivered():
        closing.is_given_up = True
        closing.notices.say(logging.ERROR, _LEFT, occasion, left, closing.drain.undelivered_topics())
    closing.notices.drain(1)


def _start_in_child() -> None:
    _open.clear()
    if "billiard.pool" in sys.modules:  # its first producer may be made in `on_exit`, too late to hook that
        _register_with_multiprocessing(os.getpid())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_in_child)
