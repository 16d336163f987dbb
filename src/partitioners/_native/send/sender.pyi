from collections.abc import Callable
from typing import Any

from partitioners._native.rules.rule import Rule
from partitioners._native.send.tally import Tally
from partitioners.producer.watcher import Watcher
from partitioners.records import Data, DeliveryCallback, Headers

class NoRouteYet(Exception): ...

class Route:
    is_outgrown: bool
    def __init__(
        self, rule: Rule, partitions: int, leaderless: bytes, tally: Tally, keys_refused: str | None
    ) -> None: ...

class Sender:
    closing: bool
    sealed: bool
    closed: bool
    never_waits: bool
    def __init__(
        self, watcher: Watcher, wrapper: type | None, report_filter: Callable[..., Any] | None
    ) -> None: ...
    @property
    def forked(self) -> bool: ...
    def refuse_after_fork(self) -> int: ...
    def refuse_unless_open(self) -> int: ...
    def forward(self, producer: object, *record: object) -> int: ...
    @property
    def serving_threads(self) -> int: ...
    def in_callback(self) -> bool: ...
    def serve(self, call: Callable[[Any, float], int], producer: object, timeout: float) -> int: ...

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
