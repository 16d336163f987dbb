from partitioners._native.rules.fields import Field
from partitioners._native.rules.frames import FrameCheck
from partitioners._native.rules.guide import Guide
from partitioners._native.rules.key_rule import KeyRule
from partitioners._native.rules.keyless import Keyless
from partitioners._native.rules.layout import Layout
from partitioners.records import Data, Headers

def steer(rule: Rule, guide: Guide) -> None: ...

class Rule:
    def __init__(
        self,
        key_rule: KeyRule,
        keyless: Keyless,
        *,
        route: Field | None = None,
        pinned: int = 0,
        frames: FrameCheck | None = None,
    ) -> None: ...
    def partition(
        self, key: Data, partitions: int, *, value: Data = None, headers: Headers | None = None
    ) -> int: ...
    def check_count(self, partitions: int) -> None: ...
    def _place_routed(self, routed: bytes, partitions: int, is_also_field: bool, /) -> int | None:
        """Return the partition of every record with these routed bytes, or None if they do not decide it."""

    # The subclass protocol: the native code calls these.
    def _check_count(self, partitions: int) -> None:
        """Raise ConfigError if the settings cannot serve this count. By default they serve any."""

    def _lay_out(self, partitions: int) -> Layout:
        """Required if the key rule keeps layouts."""

    def _refusal(self, field: bytes | None, /) -> Exception:
        """Required if the key rule refuses records for more than their count."""
