"""What `health()` says of a run. A thread of its own keeps watch, since the polling one may be blocked."""

import contextlib
import math
import os
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, cast

from partitioners._native.schedule.scheduler import Scheduler
from partitioners._native.send.passage import now as clock
from partitioners.cluster.offsets import Place
from partitioners.cluster.side import SideClient
from partitioners.consumer.failures import Failures
from partitioners.consumer.health_probe import Probe
from partitioners.consumer.health_runs import Runs
from partitioners.consumer.health_stalls import Stalls, Suspect
from partitioners.consumer.options import Options, log
from partitioners.consumer.park_marks import row_number
from partitioners.consumer.partition import Partition
from partitioners.consumer.status import Status, shown_key
from partitioners.consumer.stopping import Stopping

#: In seconds. The cluster is asked at every look while something is amiss.
LOOK_EVERY, ASK_EVERY, LOG_EVERY = 1.0, 10.0, 60.0
#: How long work may be held before that is a stall. At a fence it waits for other members' commits.
PATIENCE, FENCE_PATIENCE = 5.0, 30.0
# The start of an outage is logged where it is noticed.
_LOGGED = ("no_broker", "missing_topic", "hung", "stalled")


class Health:
    def __init__(
        self,
        options: Options,
        scheduler: Scheduler,
        failures: Failures,
        partitions: dict[Place, Partition],
        status: Status,
        stopping: Stopping,
    ) -> None:
        #: When the polling thread last went round its loop.
        self.turned_at = clock()
        self.has_joined = False
        #: Says why no handler may start, if so.
        self.hold: Callable[[], str | None] = lambda: None
        self._options, self._scheduler, self._failures = options, scheduler, failures
        self._partitions, self._status, self._stopping = partitions, status, stopping
        self._own_topics = [name for name in (options.park, options.dead_letter) if name]
        self._probe, self._stalls = Probe([*options.topics, *self._own_topics]), Stalls()
        self._stalled: list[str] = []
        self._poller: int | None = None
        self._ending: str | None = None
        self._asked_at = -math.inf
        self._logged = "", -math.inf
        self._runs = Runs.of(options)

    def report(self) -> dict[str, Any]:
        """Safe in any thread. It takes no lock and asks nothing of the cluster."""
        if self._ending is not None:
            return {"state": "stopped", "cause": self._ending, "is_live": False}
        if self._poller is None:
            return {"state": "starting", "cause": "neither run() nor serve() has begun", "is_live": True}
        now = clock()
        hung, is_lost = self._hung(now)
        state, cause = ("hung", hung) if hung else self._state(now)
        is_wedged = self._silence(now) > self._options.max_poll and not self._probe.unreachable
        return {"state": state, "cause": cause, "is_live": not (is_lost or is_wedged)}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Lasts for the run, in its thread."""
        self.turned_at, self._poller = clock(), threading.get_ident()
        with self._runs.counting(self._status.stats, self.report):
            try:
                yield
            except BaseException as error:
                self._ending = f"the run raised {error!r:.300}"
                raise
            self._ending = "the run has returned"

    @contextlib.contextmanager
    def watching(self, side: SideClient) -> Iterator[None]:
        """Lasts for one connection to the group, and ends just before `side` does."""
        self.has_joined, is_over = False, threading.Event()
        watch = threading.Thread(target=self._watch, args=(side, is_over), name="partitioners-health")
        watch.daemon = True
        watch.start()
        try:
            yield
        finally:
            is_over.set()
            side.cancel()
            watch.join()

    def on_client_error(self) -> None:
        self._asked_at = -math.inf

    def _state(self, now: float) -> tuple[str, str]:
        probe, since, stalled = self._probe, self._failures.outages.since, self._stalled
        if unreachable := probe.unreachable:
            return "no_broker", f"{unreachable}. Check the brokers, bootstrap.servers and the login"
        if missing := [name for name in self._own_topics if name in probe.missing]:
            return (
                "missing_topic",
                f"the park or dead_letter topic {missing[0]!r} is missing. Create it",
            )
        if (silence := self._silence(now)) > PATIENCE + self._options.drain_timeout * self._stopping.is_asked:
            return "stalled", (
                f"the polling thread has been blocked for {silence:.0f} s{self._where_blocked()}, so no "
                "handler starts. Unless the process was frozen, a callback or the store is slow to return"
            )
        if self._stopping.is_asked:
            return "stopping", "it waits for running handlers, and then commits"
        if self._scheduler.is_paused:
            return "paused", "pause() was called, and resume() has not been"
        if since is not None and now > since + LOOK_EVERY:  # a few bad records look like one for a moment
            error = self._failures.latest_error
            return (
                "outage",
                f"for {now - since:.0f} s many keys have failed and none has succeeded: {error!r}. "
                "Mend what they call, or have the handler raise Reject if it is the records that are bad",
            )
        if stalled:
            return "stalled", stalled[0] + f" (and {len(stalled) - 1} more stalls)" * (len(stalled) > 1)
        if missing := probe.missing:
            names = ", ".join(map(repr, missing[:5]))
            return "missing_topic", f"the cluster has no topic {names}. Create it, or correct the name"
        if not self.has_joined:
            return "starting", "it waits for the group's first assignment"
        return "running", f"it has {len(self._partitions)} partition(s)"

    def _silence(self, now: float) -> float:
        """While it waits for handlers at a revocation, the polling thread still lets others start."""
        good_until = self._scheduler.good_until
        return now - max(self.turned_at, good_until if good_until < math.inf else 0)

    def _where_blocked(self) -> str:
        if (frame := sys._current_frames().get(self._poller or 0)) is None:
            return ""
        while (
            frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in sys.stdlib_module_names
        ):
            frame = frame.f_back
        return f" in {frame.f_code.co_name} ({os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno})"

    def _hung(self, now: float) -> tuple[str | None, bool]:
        """Return the cause, and whether the handler is past hope."""
        options, timeout = self._options, self._options.handler_timeout
        # With no limit of its own it gets what Kafka gives a plain loop. A task gets time to be cancelled.
        limit = timeout * (1 + options.is_async) if timeout else options.max_poll
        jobs = [job for job in self._scheduler.jobs() if job.is_running and now > job.started_at + limit]
        if not jobs:
            return None, False
        job = min(jobs, key=lambda job: job.started_at)
        age, name = now - job.started_at, "handler_timeout" if timeout else "max.poll.interval.ms"
        cause = (
            f"{len(jobs)} handler(s) have outlasted {name}, the one for offset {job.entries[0].offset} of "
            f"{job.queue} after {age:.0f} s. Only a restart ends it: give its calls timeouts of their own"
        )
        return cause, not timeout or age > timeout * (options.retries + 2)

    def _watch(self, side: SideClient, is_over: threading.Event) -> None:
        while not is_over.wait(LOOK_EVERY):
            try:
                now = clock()
                is_amiss = self._probe.has_doubts or self._silence(now) > 2 * LOOK_EVERY
                if is_amiss or now > self._asked_at + ASK_EVERY:
                    self._asked_at = now
                    self._probe.ask(side, {topic for topic, _ in self._partitions.copy()})
                if not is_over.is_set():
                    self._stalled = list(self._stalls.look(self._suspects(), clock()).values())
                    self._log(clock())
            except Exception:
                log.exception("the consumer's health could not be checked")

    def _suspects(self) -> dict[Hashable, Suspect]:
        scheduler, found = self._scheduler, dict[Hashable, Suspect]()
        if scheduler.is_paused or self._failures.outages.since is not None:
            return found
        if scheduler.records and (cause := self.hold()):
            found["hold"] = Suspect(scheduler.latest_job, PATIENCE, cause)
        # A partition in which a record is at its first try is only slow.
        jobs = (job for job in scheduler.jobs() if job.is_running and not job.entries[0].tries)
        at_work = {cast(Partition, job.queue).place for job in jobs}
        for partition, wait in self._status.waits.items():
            if not any((partition.topic, number) in at_work for number in wait.offsets):
                patience = 0 if partition.unread_fence else FENCE_PATIENCE
                found[partition, "wait"] = Suspect(wait.progress, patience, wait.as_stall(partition))
        if scheduler.records:
            found |= self._clogged(at_work)
        return found

    def _clogged(self, at_work: set[Place]) -> dict[Hashable, Suspect]:
        """The partitions that take no more records, with the failing key that is to blame, if one is."""
        stuck = sorted(self._failures.stuck(), key=lambda stuck: -stuck[1].offset)
        oldest = {queue.place: entry for queue, entry in stuck}
        leaving = {job.queue for job in self._scheduler.jobs() if not job.is_running}
        asides = " or ".join(map(repr, filter(None, (self._options.park, self._options.dead_letter))))
        found: dict[Hashable, Suspect] = {}
        for partition in self._partitions.copy().values():
            if not partition.records or partition.place in at_work:
                continue
            tracker, cause = partition.tracker, None
            if partition.records > len(tracker) and not self._options.commits_first:
                full, room = "the commit's metadata", ""
            elif partition.is_paused and partition.may_fetch:
                full, room = "the buffer", " A larger max_buffered_records or _bytes only puts this off."
            else:
                continue
            replays = partition.topic, row_number(partition.number)
            if asides and partition in leaving:
                cause = (
                    f"{partition} has stopped: a record waits to be set aside in {asides}, and those behind "
                    f"it have filled {full}. See to that topic's brokers, and to the store if there is one"
                )
            elif entry := oldest.get(partition.place) or oldest.get(replays):
                cure = "allow fewer retries" if self._options.park else "set park= to set such keys aside"
                cause = (
                    f"{partition} has stopped: the key {shown_key(entry.lane)!r} keeps failing at offset "
                    f"{entry.offset} with {entry.trouble.error!r}, and the records behind it have filled "
                    f"{full}.{room} Mend what fails, or {cure}"
                )
            found[partition] = Suspect((tracker.offset, tracker.end, len(tracker)), PATIENCE, cause)
        return found

    def _log(self, now: float) -> None:
        report, (state, at) = self.report(), self._logged
        if report["state"] in _LOGGED:
            if report["state"] != state or now > at + LOG_EVERY:
                self._logged = report["state"], now
                log.warning("%s: %s", report["state"], report["cause"])
        elif state and report["state"] == "running":
            self._logged = "", now
            log.warning("running again; the state was %s", state)
