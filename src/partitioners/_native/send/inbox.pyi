from asyncio import AbstractEventLoop, Future
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, Message

from partitioners.records import Data, DeliveryCallback, Headers

class Inbox:
    def __init__(
        self,
        loop: AbstractEventLoop,
        run_callback: Callable[[Callable[..., object], tuple[Any, ...]], None],
        on_unheard: Callable[[KafkaError], None],
    ) -> None: ...
    @property
    def loop(self) -> AbstractEventLoop: ...
    def move_to(self, loop: AbstractEventLoop) -> None: ...
    def is_running_here(self) -> bool: ...
    def send(
        self,
        produce: Callable[..., None],
        topic: str,
        value: str | bytes | None,
        key: Data,
        partition: int | None,
        callback: DeliveryCallback | None,
        timestamp: int | None,
        headers: Headers | None,
    ) -> Future[Message]: ...
    def fail(self, callback: DeliveryCallback | None, error: KafkaError) -> Future[Message]: ...
    def call(self, callback: Callable[..., object], *arguments: Any) -> None: ...
    def run_due(self) -> None: ...
