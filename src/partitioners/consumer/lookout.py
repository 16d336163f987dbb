"""Learns how a topic's keys have moved from other sources than its headers, off the polling thread."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from weakref import WeakKeyDictionary

from partitioners.cluster.side import SideClient
from partitioners.consumer.cut_logs import CutLogs
from partitioners.consumer.gatekeeper import GatedTopic, Gatekeeper
from partitioners.consumer.identities import Identities
from partitioners.consumer.options import Options
from partitioners.moves.cuts import Cuts

# The seconds between readings of a log of changes.
_WHEN_EXPECTED, _WHILE_POINTED_TO, _WHILE_MANAGED = 0.2, 1.0, 30.0


class Lookout:
    """It asks nothing about a topic that is not managed and has not grown."""

    def __init__(
        self,
        side: SideClient,
        options: Options,
        gatekeeper: Gatekeeper,
        identities: Identities,
        cut_logs: CutLogs,
    ) -> None:
        self._side, self._options, self._gatekeeper = side, options, gatekeeper
        self._identities, self._cut_logs = identities, cut_logs
        self._thread = ThreadPoolExecutor(1, "partitioners-lookout")
        self._reading: dict[GatedTopic, Future[dict[str, Cuts]]] = {}
        self._read_at: WeakKeyDictionary[GatedTopic, float] = WeakKeyDictionary()

    def step(self, now: float) -> None:
        for topic in [topic for topic, asked in self._reading.items() if asked.done()]:
            finished = self._reading.pop(topic)
            if error := finished.exception():
                self._options.report(error)
            else:
                self._gatekeeper.on_cuts(topic, finished.result()[topic.name], self._read_at[topic])
        for topic in self._gatekeeper.topics.values():
            self._gatekeeper.on_count(topic, self._identities.count_of(topic.name))
            if topic not in self._reading and self._are_cuts_due(topic, now):
                topic.expects_cut, self._read_at[topic] = False, now
                self._reading[topic] = self._thread.submit(self._cut_logs.read, {topic.name: topic.topic_id})

    def close(self) -> None:
        self._side.cancel()
        self._thread.shutdown(cancel_futures=True)

    def _are_cuts_due(self, topic: GatedTopic, now: float) -> bool:
        if topic.expects_cut or topic.pointers:
            pause = _WHEN_EXPECTED if topic.expects_cut else _WHILE_POINTED_TO
            return now - self._read_at.get(topic, -math.inf) >= pause
        return bool(topic.cuts) and now - self._read_at.setdefault(topic, now) >= _WHILE_MANAGED
