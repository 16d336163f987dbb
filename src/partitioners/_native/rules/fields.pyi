from typing import Any

from partitioners._native.rules.json_fields import JsonScanner
from partitioners.records import Data, FieldFunction, Headers

class Field:
    def __init__(
        self,
        name: str,
        *,
        before: bytes | None = None,
        skip: int | None = None,
        header: str | None = None,
        json: JsonScanner | None = None,
        call: FieldFunction | None = None,
        carried: object = None,
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def in_key(self) -> bool: ...
    @property
    def follows_key(self) -> bool: ...
    @property
    def carried(self) -> Any: ...
    def read(self, key: Data, value: Data = None, headers: Headers | None = None) -> bytes | None: ...
