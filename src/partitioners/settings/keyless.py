"""Java's settings for records with no key. They move no key, so they are no part of a placement."""

from dataclasses import dataclass, replace
from typing import Any, Self

from partitioners.settings import client, values

ADAPTIVE = "adaptive.partitioning.enable"
AVAILABILITY_TIMEOUT = "availability.timeout.ms"
RACK_AWARE = "rack.aware"
NAMES = (ADAPTIVE, AVAILABILITY_TIMEOUT, RACK_AWARE)
_JAVA_LONG_MAX = 2**63 - 1


@dataclass(frozen=True)
class KeylessSettings:
    is_adaptive: bool = True
    availability_timeout_ms: int = 0
    is_rack_aware: bool = False

    def taking(self, settings: dict[str, Any]) -> Self:
        """Remove ours from `settings`, which has short names, and return a copy that they override."""
        is_adaptive = client.is_true(f"partitioner.{ADAPTIVE}", settings.pop(ADAPTIVE, self.is_adaptive))
        is_rack_aware = client.is_true(
            f"partitioner.{RACK_AWARE}", settings.pop(RACK_AWARE, self.is_rack_aware)
        )
        timeout = settings.pop(AVAILABILITY_TIMEOUT, self.availability_timeout_ms)
        return replace(
            self,
            is_adaptive=bool(is_adaptive),
            is_rack_aware=bool(is_rack_aware),
            availability_timeout_ms=values.integer(
                f"partitioner.{AVAILABILITY_TIMEOUT}", timeout, least=0, most=_JAVA_LONG_MAX
            ),
        )

    @property
    def demands(self) -> list[str]:
        """The full names of those that ask for more than the defaults do."""
        asked = {AVAILABILITY_TIMEOUT: self.availability_timeout_ms, RACK_AWARE: self.is_rack_aware}
        return [f"partitioner.{name}" for name, value in asked.items() if value]


DEFAULTS = KeylessSettings()
OFF = KeylessSettings(is_adaptive=False)
