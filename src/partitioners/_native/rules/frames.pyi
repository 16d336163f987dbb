from collections.abc import Iterable

from partitioners._native.rules.fields import Field

KEY_SCHEMA_HEADER: str

class FrameCheck:
    def __init__(
        self, field: Field, names: Iterable[bytes], complaint: str, next: FrameCheck | None = None
    ) -> None: ...
