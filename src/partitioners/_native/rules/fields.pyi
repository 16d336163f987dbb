from partitioners.records import Data, FieldFunction, Headers

class Field:
    def __init__(
        self,
        name: str,
        *,
        before: bytes | None = None,
        skip: int | None = None,
        header: str | None = None,
        call: FieldFunction | None = None,
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def in_key(self) -> bool: ...
    def read(self, key: Data, value: Data = None, headers: Headers | None = None) -> bytes | None: ...
