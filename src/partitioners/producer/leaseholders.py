"""The leases of one producer: one for each managed topic, from its first use to the producer's close."""

import os
import socket
import uuid
from collections.abc import Mapping
from typing import Any

from partitioners.moves.leases import Lease
from partitioners.producer.leaseholder import Leaseholder, Office
from partitioners.producer.routes import Topic


class Leaseholders:
    """Its owner holds the office's `changed`, except in `stop`."""

    def __init__(self, office: Office, config: Mapping[str, Any]) -> None:
        self._office, self._client_id = office, config.get("client.id")
        self._holders: dict[str, Leaseholder] = {}
        self._is_stopped = False

    def want(self, topic: Topic) -> None:
        name, office = topic.view.name, self._office
        if name not in self._holders and not self._is_stopped and (track := office.routes.track(name)):
            process = f"{socket.gethostname()}:{os.getpid()}"
            who = f"{self._client_id} at {process}" if self._client_id else process
            lease = Lease(uuid.uuid4().hex, who, office.strategies.lease_ms(name))
            self._holders[name] = Leaseholder(office, topic, track, lease)
            self._holders[name].wake()

    def trouble(self, name: str) -> str | None:
        return self._holders[name].trouble if name in self._holders else None

    def set_sasl_credentials(self, username: str, password: str) -> None:
        self._office.tail.set_sasl_credentials(username, password)

    def stop(self) -> None:
        with self._office.changed:
            self._is_stopped = True
        for holder in self._holders.values():
            holder.stop()
        for holder in self._holders.values():
            holder.give_up()
        self._office.tail.stop()
