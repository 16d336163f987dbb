from typing import Any

from partitioners._native.send.sender import Sender
from partitioners.records import DeliveryCallback

def check_record(value: object, key: object, timestamp: object, headers: object) -> None: ...

class Batch:
    def __init__(
        self,
        sender: Sender,
        producer: object,
        topic: str,
        messages: list[dict[str, Any]],
        partition: int | None,
        callback: DeliveryCallback | None,
    ) -> None: ...
    def send(self) -> int: ...
