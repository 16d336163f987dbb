"""What `partitioners grow` records of a topic's growth, for groups that start later."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from partitioners.cluster.topics import ids_differ
from partitioners.moves.forms import MOST_PARTITIONS

TOPIC = "partitioners-growth"
_YEAR_9999 = 253_402_214_400


class Grown(NamedTuple):
    #: The count before the topic first grew.
    first_count: int
    #: When it last grew, in Unix seconds.
    at: float


def entry(topic: str, topic_id: str, before: int, after: int, now: float) -> tuple[str, str]:
    """Return the key and value that record one growth."""
    value = {"version": 1, "topic": topic, "topic_id": topic_id, "from": before, "to": after, "at": int(now)}
    return f"{topic}:{topic_id}:{before}", json.dumps(value)


class History:
    def __init__(self, values: Iterable[bytes]) -> None:
        """Whatever is not one of our records is left out."""
        self._by_topic: dict[str, list[tuple[str, Grown]]] = {}
        #: The positions among the values of those that were left out.
        self.left_out: list[int] = []
        for position, value in enumerate(values):
            try:
                found = json.loads(value)
                grown = Grown(int(found["from"]), int(found["at"]))
                if not (0 < grown.first_count <= MOST_PARTITIONS and 0 <= grown.at <= _YEAR_9999):
                    raise ValueError
                self._by_topic.setdefault(found["topic"], []).append((str(found["topic_id"]), grown))
            except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
                self.left_out.append(position)

    def of(self, topic: str, topic_id: str) -> Grown | None:
        """An earlier topic of the same name is another topic."""
        found = [grown for its_id, grown in self._by_topic.get(topic, ()) if not ids_differ(its_id, topic_id)]
        return combined(*found)


def combined(*growths: Grown | None) -> Grown | None:
    found = [grown for grown in growths if grown]
    return Grown(min(g.first_count for g in found), max(g.at for g in found)) if found else None
