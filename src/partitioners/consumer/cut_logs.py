"""Reads the logs of changes of those topics that are managed."""

import contextlib
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field

from confluent_kafka import OFFSET_BEGINNING, KafkaException

from partitioners.cluster import logs, topics
from partitioners.cluster.side import SideClient
from partitioners.consumer.options import log as logger
from partitioners.consumer.placements import holds_ours
from partitioners.errors import MetadataError, reason_for
from partitioners.moves.changes import CHANGES, Changes, Cut, placement_topic
from partitioners.moves.cuts import Cuts
from partitioners.moves.forms import TooNew


@dataclass
class _Log:
    topic_id: str
    changes: Changes = field(default_factory=Changes)
    cuts: list[Cut] = field(default_factory=list)
    is_too_new: bool = False


class CutLogs:
    """Each record is read once. Safe to share between threads."""

    def __init__(self, side: SideClient) -> None:
        self._side = side
        self._logs: dict[str, _Log] = {}
        self._lock = threading.Lock()

    def read(self, topic_ids: Mapping[str, str]) -> dict[str, Cuts]:
        """Topics that are not managed cost one request between them."""
        names = {topic: placement_topic(topic) for topic in topic_ids}
        described, found = topics.describe(self._side, names.values()), {}
        for topic, name in names.items():
            reply = described.get(name)
            if reply is None:  # a cluster with no admin calls
                code, log_id = topics.partitions(self._side, name).error, ""
            elif isinstance(reply, KafkaException):
                code, log_id = reply.args[0].code(), ""
            else:
                code, log_id = None, reply.topic_id
            if code is None:
                with self._lock:
                    found[topic] = self._read_on(name, log_id, topic_ids[topic])
            elif reason_for(code) == "unreachable":
                raise MetadataError(name, code)
            else:
                found[topic] = Cuts(problem=_forbidden(name) if reason_for(code) == "forbidden" else None)
        self._side.is_unsure = False  # "no such topic" is an answer, so the next call need not ask twice
        return found

    def _read_on(self, name: str, log_id: str, topic_id: str) -> Cuts:
        if name not in self._logs or topics.ids_differ(self._logs[name].topic_id, log_id):
            self._logs[name] = _Log(log_id)
        log, problem = self._logs[name], None
        if not log.changes.position and self._is_namesake(name):
            return Cuts()
        try:
            records = logs.read(self._side, name, CHANGES, log.changes.position or OFFSET_BEGINNING)
        except KafkaException as error:
            return Cuts(log.cuts, topic_id, outage=error)
        try:
            for record in records or ():
                log.cuts += [entry for entry in log.changes.read([record]) if isinstance(entry, Cut)]
        except TooNew as error:
            problem = str(error)
            if not log.is_too_new:
                logger.warning("%s. Until then, only headers show its later cuts", problem)
            log.is_too_new = True
        log.changes.malformed.clear()  # they count for nothing, and producers report them
        return Cuts(log.cuts, topic_id, _forbidden(name) if records is None else problem)

    def _is_namesake(self, name: str) -> bool:
        """A topic of the user's may be far too long to read."""
        with contextlib.suppress(KafkaException):  # reading it says why
            return holds_ours(self._side, name, [CHANGES]) is False
        return False


def _forbidden(name: str) -> str:
    return f"the topic {name!r} may not be read. Grant this consumer Read on it"
