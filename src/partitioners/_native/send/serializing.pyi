from collections.abc import Mapping
from typing import Any

from partitioners._native.rules.object_fields import ObjectField, Objects
from partitioners._native.send.route import Route

def is_placed_by_us(partition: int | None) -> bool: ...

class Reading:
    def __init__(
        self,
        *,
        checks_names: bool,
        fields: tuple[ObjectField, ...] = (),
        routes: dict[str, Route] | None = None,
        topic: str | None = None,
    ) -> None: ...
    def capture(self, key: object, value: object, headers: Any) -> Objects | None: ...
    def headers_to_send(self, objects: Objects | None, key: object, key_bytes: Any, headers: Any) -> Any: ...

def serialize(
    producer: object,
    readings: Mapping[str, Reading | None],
    topic: str,
    key: Any,
    value: Any,
    headers: Any,
    partition: int | None,
) -> tuple[Any, Any, Any]: ...
