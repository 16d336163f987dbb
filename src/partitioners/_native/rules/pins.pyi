from partitioners._native.rules.fields import Field
from partitioners._native.rules.key_rule import KeyRule

class PinRule(KeyRule):
    def __init__(
        self, wrapped: KeyRule, pins: dict[bytes, tuple[int, ...]], subkey: Field | None
    ) -> None: ...
