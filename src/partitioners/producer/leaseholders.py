"""The leases of one producer: one for each managed topic, from its first use to the producer's close."""

import os
import socket
import threading
import uuid
from collections.abc import Mapping
from typing import Any

from partitioners._native.send.passage import now
from partitioners.moves.leases import Lease
from partitioners.producer.leaseholder import Leaseholder, Office
from partitioners.producer.routes import Topic

_EXIT_WAIT = 0.5


class Leaseholders:
    """Its owner holds the office's `changed`, except in `stop` and `leave`."""

    def __init__(self, office: Office, config: Mapping[str, Any]) -> None:
        self._office, self._client_id = office, config.get("client.id")
        self._holders: dict[str, Leaseholder] = {}
        self._is_stopped = False
        self._stopping = threading.Lock()

    @property
    def are_held(self) -> bool:
        return bool(self._holders) and not self._is_stopped

    def want(self, topic: Topic) -> None:
        name, office = topic.view.name, self._office
        if name not in self._holders and not self._is_stopped and (track := office.routes.track(name)):
            identity = uuid.uuid4().hex
            process = f"{socket.gethostname()}:{os.getpid()}/{identity[:4]}"  # one may have several producers
            who = f"{self._client_id} at {process}" if self._client_id else process
            lease = Lease(identity, who, office.strategies.lease_ms(name))
            self._holders[name] = Leaseholder(office, topic, track, lease)
            self._holders[name].wake()

    def trouble(self, name: str) -> str | None:
        return self._holders[name].trouble if name in self._holders else None

    def set_sasl_credentials(self, username: str, password: str) -> None:
        self._office.tail.set_sasl_credentials(username, password)

    def leave(self) -> None:
        """For a producer that is still open at exit, so that the next change need not wait out its leases."""
        holders, deadline = list(self._holders.values()), now() + _EXIT_WAIT
        for holder in holders:
            holder.leave()
        for holder in holders:
            holder.wait_until_left(deadline)

    def stop(self) -> None:
        """Give the leases up. A second caller waits for the first."""
        with self._stopping:
            with self._office.changed:
                holders, self._is_stopped = [] if self._is_stopped else [*self._holders.values()], True
            for holder in holders:
                holder.stop()
            for holder in holders:
                holder.give_up()
            self._office.tail.stop()
