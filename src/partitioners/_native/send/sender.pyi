from collections.abc import Callable
from typing import Any, Protocol

from confluent_kafka import KafkaError

from partitioners._native.send.events import Events
from partitioners._native.send.ledger import Ledger, Watch
from partitioners._native.send.outlet import Outlet
from partitioners._native.send.route import Route
from partitioners._native.send.tally import Tally
from partitioners._native.send.users import Users
from partitioners.records import Data, DeliveryCallback, Headers

class NoRouteYet(Exception): ...

class _Watcher(Protocol):
    def wait_for(self, name: str, /) -> Route: ...
    def withdraw(self, name: str, route: Route, error: KafkaError, /) -> bool: ...

class _Switch(Protocol):
    def send(self, sender: Sender, producer: Any, /, *record: Any) -> None: ...

class Sender:
    def __init__(
        self,
        users: Users,
        outlet: Outlet,
        events: Events,
        watcher: _Watcher,
        routes: dict[str, Route],
        tallies: dict[str, Tally],
        switch: _Switch,
        places: Callable[[str], bool] | None,
    ) -> None: ...
    @property
    def users(self) -> Users: ...
    @property
    def outlet(self) -> Outlet: ...
    def forward_watched(self, producer: object, watch: Watch, token: int, *record: object) -> bool: ...
    def forward_unwatched(self, producer: object, ledger: Ledger, *record: object) -> None: ...
    def stop_waiting(self) -> Callable[[str], Route]: ...

def of(producer: object) -> Sender: ...
def produce(
    self: Any,
    topic: str,
    value: str | bytes | None = None,
    key: Data = None,
    partition: int | None = -1,
    callback: DeliveryCallback | None = None,
    on_delivery: DeliveryCallback | None = None,
    timestamp: int | None = None,
    headers: Headers | None = None,
) -> None: ...
def poll(self: Any, timeout: float = -1) -> int: ...
def keep_forever(anything: object) -> None: ...
