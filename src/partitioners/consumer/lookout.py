"""Learns how a topic's keys have moved from other sources than its headers, off the polling thread."""

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from partitioners.cluster import retry
from partitioners.cluster.side import SideClient
from partitioners.consumer.cut_logs import CutLogs
from partitioners.consumer.gatekeeper import GatedTopic, Gatekeeper
from partitioners.consumer.growths import Growths, Inferred, Question
from partitioners.consumer.identities import Identities
from partitioners.consumer.options import Options
from partitioners.moves.cuts import Cuts

# The seconds between readings of a log of changes.
_WHEN_EXPECTED, _WHILE_POINTED_TO, _WHILE_DOWN, _WHILE_MANAGED = 0.2, 1.0, 10.0, 30.0
# And between looks at a topic that has just grown. The pause grows with the time since then, and doubles
# with each look that reads records.
_FIRST_LOOK, _WHILE_UNUSED, _LAST_LOOK = 0.5, 5.0, 60.0


@dataclass
class _Watch:
    cuts: Future[dict[str, Cuts]] | None = None
    cuts_asked_at: float = -math.inf
    look: Future[Inferred] | None = None
    looked_at: float = -math.inf
    samples: int = 0
    count: int = 0
    counted_at: float = 0.0


class Lookout:
    """It asks nothing about a topic that is not managed and has not grown."""

    def __init__(
        self,
        side: SideClient,
        options: Options,
        gatekeeper: Gatekeeper,
        identities: Identities,
        cut_logs: CutLogs,
        growths: Growths,
    ) -> None:
        self._side, self._options, self._gatekeeper = side, options, gatekeeper
        self._identities, self._cut_logs, self._growths = identities, cut_logs, growths
        self._thread = ThreadPoolExecutor(1, "partitioners-lookout")
        self._watches: WeakKeyDictionary[GatedTopic, _Watch] = WeakKeyDictionary()

    def step(self, now: float) -> None:
        for topic in self._gatekeeper.topics.values():
            self._gatekeeper.on_count(topic, self._identities.count_of(topic.name))
            if topic not in self._watches:
                self._watches[topic] = _Watch(looked_at=now)
            self._follow_cuts(topic, self._watches[topic], now)
            self._follow_growth(topic, self._watches[topic], now)

    def close(self) -> None:
        self._side.cancel()
        self._thread.shutdown(cancel_futures=True)

    def _follow_cuts(self, topic: GatedTopic, watch: _Watch, now: float) -> None:
        if watch.cuts is not None and watch.cuts.done():
            finished, watch.cuts = watch.cuts, None
            if error := finished.exception():
                self._options.report(error)
            else:
                cuts = finished.result()[topic.name]
                if cuts.outage is not None:
                    self._options.report(cuts.outage)
                self._gatekeeper.on_cuts(topic, cuts, watch.cuts_asked_at)
        pause: float | None
        if topic.expects_cut or topic.pointers:
            pause = _WHEN_EXPECTED if topic.expects_cut else _WHILE_POINTED_TO
        elif topic.cuts.outage is not None:
            pause = _WHILE_DOWN
        else:
            pause = _WHILE_MANAGED if topic.cuts else None
        if watch.cuts is None and pause is not None and now - watch.cuts_asked_at >= pause:
            topic.expects_cut, watch.cuts_asked_at = False, now
            watch.cuts = self._thread.submit(self._cut_logs.read, {topic.name: topic.topic_id})

    def _follow_growth(self, topic: GatedTopic, watch: _Watch, now: float) -> None:
        """A running group learns of a growth before any key has moved, and so has to look again."""
        gates = topic.gates
        if watch.look is not None and watch.look.done():
            finished, watch.look, watch.looked_at = watch.look, None, now
            if (error := finished.exception()) is None:
                gates.stand(finished.result().fences)
                error = finished.result().failure
            if error is not None:
                self._options.report(error)
            watch.samples += bool(error or finished.result().has_sampled)
        if watch.count != gates.count:
            watch.count, watch.counted_at, watch.samples = gates.count, now, 0
        if watch.look is not None or time.time() >= topic.grows_until:
            return
        least = min((now - watch.counted_at) / 10, _WHILE_UNUSED)
        if now - watch.looked_at >= max(least, retry.pause(watch.samples + 1, _LAST_LOOK, _FIRST_LOOK)):
            handled = {number: gates.progress(number) for number in range(gates.count)}
            since = time.time() - self._options.settling_time
            question = Question(topic.name, topic.topic_id, gates.count, handled, topic.cuts, True, since)
            watch.look = self._thread.submit(self._infer, question)

    def _infer(self, question: Question) -> Inferred:
        """Keys that a cut has just moved are no sign of a growth without one."""
        cuts = self._cut_logs.read({question.topic: question.topic_id})[question.topic]
        return self._growths.infer(replace(question, cuts=cuts))
