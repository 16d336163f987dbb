"""Asks one Kafka node what it knows. A client picks the node itself, and may pick a stale or frozen one."""

import io
import socket
import struct
from typing import NamedTuple

_METADATA_API, _VERSION, _EVERY_TOPIC = 3, 4, -1


class Partition(NamedTuple):
    leader: int
    replicas: list[int]
    in_sync: list[int]


class View(NamedTuple):
    nodes: set[int]
    topics: dict[str, dict[int, Partition]]


def ask(address, topic=None):
    """Return the node's view of one topic or of all. Raises `OSError` if it does not answer."""
    names = struct.pack(">i", _EVERY_TOPIC)
    if topic:
        names = struct.pack(">ih", 1, len(topic)) + topic.encode()
    request = struct.pack(">hhih", _METADATA_API, _VERSION, 0, 0) + names + b"\0"  # creates no topic
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), timeout=5) as link, link.makefile("rb") as stream:
        link.sendall(struct.pack(">i", len(request)) + request)
        try:
            return _Reply(stream.read(int.from_bytes(stream.read(4)))).view()
        except struct.error:
            raise ConnectionResetError(f"{address} hung up") from None


class _Reply(io.BytesIO):
    def view(self):
        self._take("ii")  # correlation id, throttle time
        nodes = set(self._array(self._node))
        self._text(), self._int()  # cluster id, controller
        return View(nodes, {name: found for name, found in self._array(self._topic) if found})

    def _node(self):
        number, _host, _port, _rack = self._int(), self._text(), self._int(), self._text()
        return number

    def _topic(self):
        _error, name, _is_internal = self._take("h"), self._text(), self._take("?")
        return name, dict(self._array(self._partition))

    def _partition(self):
        _error, number, leader = self._take("hii")
        return number, Partition(leader, self._array(self._int), self._array(self._int))

    def _array(self, item):
        return [item() for _ in range(self._int())]

    def _text(self):
        return self.read(max(self._take("h")[0], 0)).decode()

    def _int(self):
        return self._take("i")[0]

    def _take(self, layout):
        return struct.unpack(f">{layout}", self.read(struct.calcsize(f">{layout}")))
