"""Finds the consumer groups that read a topic, and their commits."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from confluent_kafka import KafkaException

from partitioners.cluster import groups, offsets, retry
from partitioners.cluster.offsets import Position
from partitioners.cluster.side import TIMEOUT, SideClient
from partitioners.moves.asking import Group, some

_OBEYS_FENCES = re.compile(r"kp1:(\d{1,19}):0\d+:")
# A group's commits can be read safely only by a client of that group, so each takes a connection.
_MOST_STOPPED, _AT_ONCE = 200, 8


class Readers:
    def __init__(self, side: SideClient, config: Mapping[str, Any], topic: str, count: int) -> None:
        self.count = count
        self._side, self._config, self._topic = side, config, topic
        self._clients: dict[str, SideClient] = {}
        #: The groups that read other topics. They are looked at again if they are assigned this one.
        self._unrelated: set[str] = set()
        #: A group with no members runs if its commits move, as Flink's do: it assigns itself partitions.
        self._while_empty: dict[str, Mapping[int, int]] = {}
        self._self_assigned: set[str] = set()
        self._forbidden: set[str] = set()
        self._unchecked: set[str] = set()

    def find(self) -> list[Group]:
        listed = groups.listed(self._side)
        unknown = listed.keys() - self._unrelated - self._clients.keys()
        stopped = sorted(name for name in unknown - self._forbidden if not listed[name])
        self._unchecked.update(stopped[_MOST_STOPPED:])
        self._unrelated.update(stopped[_MOST_STOPPED:])
        asked = {name for name in listed if listed[name]}.union(stopped[:_MOST_STOPPED]) - self._forbidden
        described = groups.members(self._side, asked, self._topic)
        self._forbidden |= {name for name, members in described.items() if members is None}
        for name, members in described.items():
            if members is not None and members.assigned:
                self._unrelated.discard(name)
            elif members is not None and members.is_stable and name in unknown:
                self._unrelated.add(name)
        names = sorted(listed.keys() - self._unrelated - self._forbidden)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return list(filter(None, pool.map(lambda name: self._group(name, described.get(name)), names)))

    def commits(self, name: str) -> dict[int, int]:
        return {partition: position.offset for partition, position in self._positions(name).items()}

    def warnings(self) -> list[str]:
        """Say which groups `find` may have missed."""
        found = []
        if self._forbidden:
            found.append(f"The groups {some(sorted(self._forbidden))} may not be described, so are left out.")
        if not groups.are_all_listed(self._side):
            found.append("Without Describe on the cluster, groups that you may not describe are invisible.")
        if self._unchecked:
            found.append(f"{len(self._unchecked):,} groups with no members were not checked for commits.")
        return found

    def close(self) -> None:
        while self._clients:
            self._clients.popitem()[1].close()

    def _group(self, name: str, members: groups.Members | None) -> Group | None:
        is_assigned = members is not None and bool(members.assigned)
        try:
            # A login can outlast the first try, where many are made at once.
            positions = retry.retrying(
                lambda: self._positions(name), 2 * TIMEOUT, lambda error: isinstance(error, KafkaException)
            )
        except KafkaException:
            if members is not None or name in self._while_empty:
                raise
            positions = {}
            self._unchecked.add(name)
        if not positions and not is_assigned:
            self._unrelated.add(name)
            self._clients.pop(name).close()
            return None
        commits = {partition: position.offset for partition, position in positions.items()}
        obeys = bool(positions) and all(map(_obeys_fences, positions.values()))
        if members is not None:
            self._while_empty.pop(name, None)
            # A stable group that is assigned none of the topic has left it.
            return Group(name, commits, obeys, is_assigned or not members.is_stable, members.assigned)
        if self._while_empty.setdefault(name, commits) != commits:
            self._self_assigned.add(name)
        return Group(name, commits, obeys, name in self._self_assigned)

    def _positions(self, name: str) -> dict[int, Position]:
        if name not in self._clients:
            self._clients[name] = SideClient(self._config, name)
            self._clients[name].skips_open_commits = True
        with self._clients[name].commit_reader() as reader:
            found = offsets.committed(reader, [(self._topic, number) for number in range(self.count)])
        return {partition: position for (_, partition), position in found.items()}


def _obeys_fences(position: Position) -> bool:
    found = _OBEYS_FENCES.match(position.metadata or "")
    return found is not None and int(found[1]) == position.offset
