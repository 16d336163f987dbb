from collections.abc import Callable

from partitioners._native.rules.key_rule import KeyRule

class CustomRule(KeyRule):
    def __init__(
        self, function: Callable[..., object], name: str, *, wants_value: bool, wants_headers: bool
    ) -> None: ...
