"""The base of the partitioners that `create` returns."""

from array import array
from collections.abc import Mapping
from typing import Any, ClassVar

from partitioners._native.rules import fastcall
from partitioners._native.rules.fields import Field
from partitioners._native.rules.key_rule import IgnoreKey, KeyRule
from partitioners._native.rules.keyless import Keyless
from partitioners._native.rules.rule import Rule
from partitioners.errors import ConfigError
from partitioners.records import Keys, Movement
from partitioners.settings import values
from partitioners.settings.fields import parse_field
from partitioners.strategies import columns
from partitioners.strategies.base import Partitioner

#: The settings of every strategy that reads the key.
ROUTING = ("route.by", "separator", "partitions")
#: And of those that also spread keyless records over the whole topic.
SPREADING = (*ROUTING, "sticky.bytes")


class Strategy(Rule, Partitioner):
    """Reads the settings that strategies share, and hands them to the native rule.

    A subclass reads its own settings in `_set_up`, which gives its key rule. It says how its keys move in
    `_growth`, and how its settings are stored in `_own_texts`.
    """

    name: str
    #: Whether a Producer may steer its keyless records by queues and racks.
    is_steerable: ClassVar[bool] = True
    _sticky_bytes: ClassVar[int] = 16384

    def __init_subclass__(cls) -> None:
        if "partition" not in vars(cls):
            cls.partition = fastcall.method_for(cls)  # type: ignore[method-assign]

    def __init__(self, topic: str | None = None, settings: Mapping[str, Any] | None = None) -> None:
        Partitioner.__init__(self, topic, settings)
        #: Each setting that names a field, with that field.
        self.fields: dict[str, Field] = {}
        key_rule = self._set_up()
        route = self._field("route.by", "key")
        self._pinned = pinned = self._integer("partitions", least=1)
        sticky_bytes = self._integer("sticky.bytes", least=0)
        self.sticky_bytes = self._sticky_bytes if sticky_bytes is None else sticky_bytes
        keyless = Keyless(self.sticky_bytes)
        Rule.__init__(
            self, key_rule, keyless, route=None if route.name == "key" else route, pinned=pinned or 0
        )
        if "separator" in self.settings and not any(f.name == "prefix" for f in self.fields.values()):
            raise ConfigError(
                "partitioner.separator is not used, because no field is 'prefix'. "
                "Set partitioner.route.by=prefix, or remove the separator"
            )
        if self.order == "key" and not all(field.in_key for field in self.fields.values()):
            self.order = "subkey"
        if pinned:
            self.check_count(pinned)

    def _set_up(self) -> KeyRule:
        """Read and check the strategy's own settings, and return its key rule."""
        return IgnoreKey()

    def _field(self, setting: str, default: str | None = None) -> Field:
        field = parse_field(f"partitioner.{setting}", self.settings.get(setting, default), self._separator())
        self.fields[setting] = field
        return field

    def _separator(self) -> bytes:
        return values.separator(self.settings.get("separator", ":"))

    def _integer(self, setting: str, *, least: int) -> int | None:
        if setting not in self.settings:
            return None
        return values.integer(f"partitioner.{setting}", self.settings[setting], least=least)

    @property
    def splits_keys(self) -> bool:
        """Whether one key is sent to several partitions on purpose, which compaction cannot clean."""
        return self.order == "none"

    def movement(self, before: int, after: int) -> Movement:
        """Say where keys go when the topic's count changes. Raise ConfigError if it cannot serve either.

        Under the order "subkey", that is where each key and field together go.
        """
        self.check_count(before)
        self.check_count(after)
        if self.order == "none":
            return "anywhere"
        if self._pinned or before == after:
            return "none"
        movement = self._growth(min(before, after), max(before, after))
        return "anywhere" if after < before and movement == "onto_new" else movement

    def _growth(self, before: int, after: int) -> Movement:
        """The strategy's own `movement`, for two counts that it serves, of which `after` is the larger."""
        return "unknown"

    def canonical_settings(self) -> dict[str, Any]:
        """Return the settings as text, in one spelling and without defaults. A callable stays as it is."""
        texts = {
            "partitions": self._pinned,
            "sticky.bytes": self._integer("sticky.bytes", least=0),
            "separator": values.name_text(self._separator()),
            **{setting: field.name for setting, field in self.fields.items()},
            **self._own_texts(),
        }
        defaults = {"route.by": "key", "separator": ":", "sticky.bytes": self._sticky_bytes}
        found = {name: str(text) for name, text in texts.items() if text not in (None, defaults.get(name))}
        return found | {
            name: self.settings[name] for name in self.fields if callable(self.settings.get(name))
        }

    def _own_texts(self) -> Mapping[str, str | None]:
        """The strategy's own part of `canonical_settings`. None leaves a setting out."""
        return {}

    def hot_keys(self) -> dict[bytes, float]:
        """Return the keys that are treated as hot, with each one's share of the recent records."""
        return {}

    @property
    def source(self) -> Any:
        """What builds another like it, given the same settings."""
        return type(self)

    def partition_many(self, keys: Keys, partitions: int, *, threads: int = 1) -> "array[int]":
        return columns.place(self, keys, partitions, threads)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the same settings, and starts with fresh state."""
        return type(self), (self.topic, self.settings)

    def __repr__(self) -> str:
        # No values: a user's own settings may hold a secret.
        return f"<partitioner {self.name}, order={self.order!r}>"
