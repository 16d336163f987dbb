from collections import deque
from collections.abc import Callable
from typing import Any, Final

from confluent_kafka import Message

from partitioners._native.send.link import Link
from partitioners._native.send.users import Users
from partitioners.records import DeliveryCallback

LONGEST_CALL: Final[float]

class Events:
    def __init__(self, users: Users, link: Link, default_callback: DeliveryCallback | None) -> None: ...
    @property
    def failed(self) -> deque[tuple[DeliveryCallback | None, Message]]: ...
    def serve(self, call: Callable[[Any, float], int], producer: object, timeout: float) -> int: ...
    def report_failures(self) -> int: ...
