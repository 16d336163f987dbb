"""Ends a producer: delivers, fails what is left, and takes the handle down."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from confluent_kafka import KafkaException, cimpl

from partitioners._native.send.events import LONGEST_CALL, Events
from partitioners._native.send.link import Link
from partitioners._native.send.users import Phase, Users
from partitioners.producer.draining import Drain
from partitioners.producer.keeper import Keeper
from partitioners.producer.notices import Notices, log
from partitioners.producer.switch import Switch
from partitioners.producer.watcher import Watcher
from partitioners.strategies.per_topic import PerTopic

_USERS_CHECK = 0.002
_QUIET_WAIT = 5.0
# What the steps after delivery get, if the limit has left them less.
_GRACE = 0.1
_WAITS_FOR_USERS = "close() waits for another thread's call on the producer, or for a callback to return"


class _Quiet:
    """The first part of a wait, which needs no warning. It ends only once."""

    def __init__(self) -> None:
        self._until = time.monotonic() + _QUIET_WAIT

    def ends_now(self) -> bool:
        if time.monotonic() <= self._until:
            return False
        self._until = math.inf
        return True


@dataclass(eq=False)
class Closing:
    users: Users
    events: Events
    link: Link
    drain: Drain
    switch: Switch
    watcher: Watcher
    keeper: Keeper
    notices: Notices
    strategies: PerTopic
    #: An open transaction is not flushed: closing abandons it.
    is_transactional: bool
    #: The earliest limit of the threads that are closing it.
    deadline: float = math.inf
    #: It was never closed, and what it could not deliver has been logged.
    is_given_up: bool = False
    lock: threading.RLock = field(default_factory=threading.RLock)

    def close(self, producer: cimpl.Producer, destroy: Callable[[], object], timeout: float) -> int:
        """Return how many records were failed for lack of time. `destroy` is the stock `close`."""
        self.users.refuse_after_fork()
        if self.users.is_here():
            raise RuntimeError(
                "close() would wait for ever inside poll() or flush(). Call it after they return"
            )
        self.hurry(timeout)
        if not self.lock.acquire(timeout=-1 if math.isinf(timeout) else timeout + 5 * _GRACE):
            return self.drain.undelivered()
        try:
            if self.users.current == Phase.CLOSED:
                return 0
            left = self._empty(producer)
            try:
                self._take_down(destroy)
            finally:
                self.keeper.log_unseen()
                self.notices.close(self._time_left(_GRACE))
                self.strategies.close()
            return left
        finally:
            self.lock.release()

    def hurry(self, timeout: float) -> None:
        self.deadline = min(self.deadline, time.monotonic() + timeout)

    def _empty(self, producer: cimpl.Producer) -> int:
        def steps() -> int:
            self._deliver(producer)
            self.users.move_to(Phase.SEALED)
            self._wait_for_users(1, is_bounded=True)
            self._deliver(producer)  # what their callbacks produced
            if math.isinf(self.deadline):
                self.switch.purge()
                self.events.report_failures()
                return 0
            self.users.move_to(Phase.EXPIRED)
            topics = self.drain.undelivered_topics()
            if left := self.drain.fail_the_rest(producer):
                self.notices.say(
                    logging.ERROR, "close() gave up on %d undelivered record(s), for %s", left, topics
                )
            return left

        self.notices.drain(self._time_left(0))  # while a log handler can still send
        self.users.move_to(Phase.DRAINING)
        try:
            return self.users.take_over(steps)
        except BaseException:  # from a callback, or Ctrl-C
            self.deadline = math.inf
            self.users.move_to(Phase.OPEN)
            raise

    def _deliver(self, producer: cimpl.Producer) -> None:
        quiet = _Quiet()
        while not self.is_transactional and (left := self._time_left(0)):
            if not self.drain.flush(producer, min(left, LONGEST_CALL)):
                return
            if not quiet.ends_now():
                continue
            if count := self.drain.undelivered():
                text = "close() still waits for the brokers to take %d record(s), for %s"
                self.notices.say(logging.WARNING, text, count, self.drain.undelivered_topics())
            else:
                self.notices.say(logging.WARNING, _WAITS_FOR_USERS)

    def _take_down(self, destroy: Callable[[], object]) -> None:
        def steps() -> None:
            self.watcher.stop()
            self.keeper.stop()
            # Older releases of confluent-kafka destroy the handle under another thread's call.
            self._wait_for_users(1)
            self.link.release()
            try:
                destroy()
            finally:
                self.events.report_failures()

        def steps_aside() -> None:
            try:
                self.users.take_over(steps)
            except KafkaException as error:
                # A fenced producer learns it here. `close` may have returned, and ended the notices.
                log.warning("the producer failed while it closed: %s", error)

        self.users.move_to(Phase.CLOSED)
        if math.isinf(self.deadline):
            return self.users.take_over(steps)
        # In an outage each step can block: on a request, on a name's look-up, or on a transaction's abort.
        thread = threading.Thread(target=steps_aside, name="partitioners-close", daemon=True)
        with contextlib.suppress(RuntimeError):  # the interpreter is exiting, and frees the handle itself
            thread.start()
            thread.join(self._time_left(_GRACE))

    def _wait_for_users(self, own: int, *, is_bounded: bool = False) -> None:
        quiet = _Quiet()
        while self.users.count > own and (not is_bounded or self._time_left(0)):
            time.sleep(_USERS_CHECK)
            if quiet.ends_now():
                self.notices.say(logging.WARNING, _WAITS_FOR_USERS)

    def _time_left(self, least: float) -> float:
        return max(self.deadline - time.monotonic(), least)
