"""Producer processes that hand keys to each other.

A key goes to another pod only once all of its records are acknowledged, and a pod sends its runs of a key
with no wait. So the order of a key's numbers is exactly the order that `partitioner=managed` promises.
"""

import contextlib
import multiprocessing.connection
import signal
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

from tests.support import pod
from tests.support.broker import wait_until
from tests.support.child import ROOT, Child, python_line

KEYS = [f"{region}:{number}" for region in ("BJ", "SH", "GZ") for number in range(12)]
_SECONDS_BETWEEN_DEALS = 0.1
_LONGEST_RUN = 3
#: The chance that a pod gets more of a key while it has some on their way, and the most times in a row.
_GOING_ON, _MOST_RUNS = 0.5, 3


class Pod(Child):
    def __init__(self, kind, topic, settings):
        self.link, theirs = multiprocessing.Pipe()
        with theirs:
            line = python_line(pod, kind, theirs.fileno(), topic.name, topic.servers | settings)
            super().__init__(line, name=f"the {kind} pod", cwd=ROOT, pass_fds=[theirs.fileno()])
        self.kind, self.settings = kind, settings
        #: The details of what it has said of itself, by subject.
        self.notes = defaultdict(list)
        self.takes_work, self.keeps_keys, self.is_dismissed = True, False, False
        self.acknowledged = 0

    def print_stacks(self):
        self._process.send_signal(signal.SIGUSR1)


class Relay:
    """Deals records to its pods while it is entered."""

    def __init__(self, topic, chance):
        self.topic, self.pods, self._chance = topic, [], chance
        #: The number and the partition of each key's last acknowledged record.
        self.partitions = {}
        self.in_doubt, self.aborted = set(), set()
        self._acknowledged, self._failures = defaultdict(list), []
        self._dealt, self._holders, self._unanswered = Counter(), {}, defaultdict(set)
        self._runs = Counter()
        self._lock, self._over = threading.Lock(), threading.Event()
        self._cleanup, self._next_deal = contextlib.ExitStack(), 0

    def __enter__(self):
        self._dealing = self._cleanup.enter_context(ThreadPoolExecutor(1)).submit(self._run)
        return self

    def __exit__(self, *exception):
        self._over.set()
        self._cleanup.close()

    def start(self, kind, settings, *, keeps_keys=False):
        """Return the pod at once. It gets records when it has started."""
        started = self._cleanup.enter_context(Pod(kind, self.topic, settings))
        started.keeps_keys = keeps_keys
        with self._lock:
            self.pods.append(started)
        return started

    def rest(self, resting):
        """Give a pod no more records, and return once it has none on their way."""
        with self._lock:
            resting.takes_work = False
        self.wait(lambda: not self.unanswered(resting), f"the {resting.kind} pod's acknowledgements")

    def stop(self, leaving):
        self.dismiss(leaving)
        self.see_off(leaving)

    def dismiss(self, leaving):
        """Tell a pod to close its producer, whatever it has on its way."""
        with self._lock:
            leaving.takes_work, leaving.is_dismissed = False, True
            leaving.link.send(pod.STOP)

    def see_off(self, leaving):
        assert leaving.wait() == 0
        self.rest(leaving)
        with self._lock:
            self.pods.remove(leaving)

    def roll(self, old, settings):
        """Replace a pod as a deployment does: the old one goes once the new one works."""
        new = self.start(old.kind, old.settings | settings)
        self.wait(lambda: new.acknowledged, f"the new {new.kind} pod to send")
        self.stop(old)

    def kill(self, victim):
        with self._lock:
            self.pods.remove(victim)
            victim.kill()
            for key in self._keys_of(victim):
                self.in_doubt |= {(key, number) for number in self._unanswered.pop(key, ())}

    def tell(self, listener, word):
        with self._lock:
            listener.link.send(word)

    def unanswered(self, holder):
        with self._lock:
            return {key for key in self._keys_of(holder) if self._unanswered[key]}

    def acknowledged(self):
        with self._lock:
            return {(key, number) for key, numbers in self._acknowledged.items() for number in numbers}

    def wait(self, condition, what):
        def is_met():
            if self._dealing.done():
                self._dealing.result()
            for child in self.pods:
                if not child.is_dismissed:
                    child.check_alive()
            assert self._failures == []
            return condition()

        try:
            return wait_until(is_met, 45, what)
        except TimeoutError as error:
            for each in self.pods:
                error.add_note(f"the {each.kind} pod has not answered for {sorted(self.unanswered(each))}")
                each.print_stacks()
            raise

    def wait_for_every_key(self):
        """Return once each has had records acknowledged that were dealt after this call."""
        with self._lock:
            dealt = self._dealt.copy()
        self.wait(
            lambda: all(self.partitions.get(key, (-1,))[0] >= dealt[key] + _LONGEST_RUN for key in KEYS),
            "every key to flow",
        )

    def flow(self):
        """Return where each key goes now, once every key and every pod has had new records acknowledged."""
        pods = {each: each.acknowledged for each in self.pods}
        self.wait_for_every_key()
        self.wait(lambda: all(each.acknowledged > pods[each] for each in pods), "every pod to send")
        return {key: partition for key, (_, partition) in self.partitions.items()}

    def finish(self):
        """Stop the pods, and return each key's acknowledged numbers."""
        for each in self.pods:
            self.dismiss(each)
        while self.pods:
            self.see_off(self.pods[0])
        return {key: sorted(numbers) for key, numbers in self._acknowledged.items()}

    def _keys_of(self, holder):
        return [key for key, found in self._holders.items() if found is holder]

    def _run(self):
        while not self._over.wait(_SECONDS_BETWEEN_DEALS / 10):
            with self._lock:
                for each in self.pods:
                    self._hear(each)
                if time.monotonic() > self._next_deal:
                    self._next_deal = time.monotonic() + _SECONDS_BETWEEN_DEALS
                    self._deal()

    def _hear(self, speaker):
        with contextlib.suppress(EOFError, ConnectionError):  # `wait` says how it died
            while speaker.link.poll():
                outcome, key, number, detail = speaker.link.recv()
                if key is None:
                    speaker.notes[outcome].append(detail)
                    continue
                self._unanswered[key].remove(number)
                if outcome == "acknowledged":
                    speaker.acknowledged += 1
                    self._acknowledged[key].append(number)
                    if detail is not None:
                        self.partitions[key] = number, detail
                elif outcome == "aborted":
                    self.aborted.add((key, number))
                else:
                    self._failures.append((key, number, detail))

    def _deal(self):
        working = [each for each in self.pods if each.takes_work and "started" in each.notes]
        orders = defaultdict(list)
        if not self._dealt and len(working) < len(self.pods):
            return  # or the first to start would get every key
        for key in self._chance.sample(KEYS, len(KEYS) // 2):
            if (holder := self._next_holder(key, working)) is not None:
                run = range(self._dealt[key], self._dealt[key] + self._chance.randint(1, _LONGEST_RUN))
                self._holders[key], self._dealt[key] = holder, run.stop
                self._runs[key] = self._runs[key] + 1 if self._unanswered[key] else 1
                self._unanswered[key].update(run)
                orders[holder] += [(key, number) for number in run]
        for holder, records in orders.items():
            with contextlib.suppress(ConnectionError):
                holder.link.send(records)

    def _next_holder(self, key, working):
        holder = self._holders.get(key)
        if self._unanswered[key]:
            goes_on = holder in working and self._runs[key] < _MOST_RUNS and self._chance.random() < _GOING_ON
            return holder if goes_on else None
        if holder in working and holder.keeps_keys:
            return holder
        others = [each for each in working if each is not holder]
        return self._chance.choice(others or working) if working else None
