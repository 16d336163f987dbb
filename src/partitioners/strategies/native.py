"""The base of the partitioners that `create` returns."""

from array import array
from collections.abc import Mapping, Sequence, Set
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from partitioners._native.rules import fastcall
from partitioners._native.rules.fields import Field
from partitioners._native.rules.key_rule import IgnoreKey, KeyRule
from partitioners._native.rules.keyless import Keyless
from partitioners._native.rules.object_fields import ObjectField
from partitioners._native.rules.pins import PinRule
from partitioners._native.rules.rule import Rule
from partitioners.errors import ConfigError
from partitioners.records import Integers, Keys, KeyType, Movement
from partitioners.settings import pins, values
from partitioners.settings.fields import parse_field, reads_objects
from partitioners.strategies import columns, framing, ordering
from partitioners.strategies.base import Partitioner
from partitioners.strategies.framing import Naming
from partitioners.strategies.objects import ObjectPlacer

#: The settings of every strategy that keeps order.
PINNING = ("pins", "pins.subkey")
#: Taken by each of those too, unless a user's class has a setting of that name.
READ = "read"
#: And of every one that reads the key.
ROUTING = ("route.by", "separator", "partitions", *PINNING)
#: And of those that also spread keyless records over the whole topic.
SPREADING = (*ROUTING, "sticky.bytes")


class Home(NamedTuple):
    """The partitions that one routed key's records may be on."""

    partitions: Sequence[int]
    #: The field whose jump hash picks among them, if one does. Equal values stand for the same field.
    picked_by: object = None


class Strategy(Rule, Partitioner):
    """Reads the settings that strategies share, and hands them to the native rule.

    A subclass reads its own settings in `_set_up`, which gives its key rule. It says how its keys move in
    `_growth`, and how its settings are stored in `_own_texts`. The `order` that it gives is that of its bare
    rule: what is left of it under the settings is an `Ordering`, whose parts become attributes.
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
        #: Whether fields read a record before it is serialized. Then stored bytes do not tell its partition.
        self.reads_objects = reads_objects(self._read_setting())
        key_rule = self._with_pins(self._set_up())
        route = self._field("route.by", "key")
        self._fixed_count = fixed = self._integer("partitions", least=1)
        sticky_bytes = self._integer("sticky.bytes", least=0)
        self.sticky_bytes = self._sticky_bytes if sticky_bytes is None else sticky_bytes
        keyless = Keyless(self.sticky_bytes)
        #: The names that are compared with a part of the serialized key.
        self.key_namings = [each for each in self._namings() if each.names and each.field.in_key]
        self.object_fields = tuple[ObjectField, ...](f.carried for f in self.fields.values() if f.carried)
        Rule.__init__(
            self,
            key_rule,
            keyless,
            route=None if route.name == "key" and route.in_key else route,
            pinned=fixed or 0,
            frames=framing.check_for(self.key_namings),
        )
        if self.object_fields:
            placer = ObjectPlacer(self, self.object_fields)
            vars(self).update(partition=placer.partition, partition_many=placer.partition_many)
        elif self.reads_objects:  # only headers decide
            self.reads_objects = False
        if "separator" in self.settings and not any(f.name == "prefix" for f in self.fields.values()):
            raise ConfigError(
                "partitioner.separator is not used, because no field is 'prefix'. "
                "Set partitioner.route.by=prefix, or remove the separator"
            )
        self.order, self.keeps_groups, self.splits_keys, self.reads_only_keys = ordering.derive(
            self.order, self.fields, self._source_of, has_pins=bool(self.pinned_keys)
        )
        if fixed:
            self.check_count(fixed)

    def _set_up(self) -> KeyRule:
        """Read and check the strategy's own settings, and return its key rule."""
        return IgnoreKey()

    def _read_setting(self) -> object:
        return self.settings.get(READ, "bytes")

    def _namings(self) -> list[Naming]:
        return [Naming(pins.SETTING, self.fields["route.by"], self.pinned_keys.keys())]

    def _with_pins(self, key_rule: KeyRule) -> KeyRule:
        """Without pins it is the strategy's own rule, and so loses no speed."""
        found = pins.read(self.settings.get("pins", ""))
        self.pinned_keys: pins.Pins = MappingProxyType(found)
        split = next((name for name in found if len(found[name]) > 1), None)
        if found and self.order == "none":
            raise ConfigError(
                f"{pins.SETTING} needs a strategy that keeps order, and this one sends a key to any "
                "partition. Remove the pins, or use a strategy such as java"
            )
        if split is not None and "pins.subkey" not in self.settings:
            raise ConfigError(
                f"{pins.SETTING} gives {values.quote(values.name_text(split))} several partitions. Give it "
                f"one, or split it by a field, as in {pins.SUBKEY_SETTING}=header:user"
            )
        if split is None and "pins.subkey" in self.settings:
            raise ConfigError(
                f"{pins.SUBKEY_SETTING} is not used, because no pin has several partitions. "
                "Split a key, as in acme=0-3, or remove it"
            )
        if not found:
            return key_rule
        return PinRule(key_rule, found, None if split is None else self._subkey("pins.subkey"))

    def _check_count(self, partitions: int) -> None:
        for name, pool in self.pinned_keys.items():
            if pool[-1] >= partitions:
                limit = "partitioner.partitions is" if self._fixed_count else "the topic has only"
                raise ConfigError(
                    f"{pins.SETTING} puts {values.quote(values.name_text(name))} on partition {pool[-1]}, "
                    f"but {limit} {partitions}, numbered from 0. Pin it lower, or raise the count"
                )

    def _subkey(self, setting: str) -> Field:
        """Read the field that a key is split by."""
        subkey = self._field(setting)
        if subkey.follows_key and self._field("route.by", "key").name in ("key", subkey.name):
            raise ConfigError(
                f"partitioner.{setting} is {subkey.name!r}, which is the same for all of a hot key's "
                "records, so it would spread nothing. Use a header or json field, or route.by=prefix"
            )
        return subkey

    def _field(self, setting: str, default: str | None = None) -> Field:
        field = parse_field(
            f"partitioner.{setting}",
            self.settings.get(setting, default),
            self._separator(),
            of_objects=self.reads_objects,
            # A split has a place for a value that is not JSON, and framed ones must stay there.
            unframes=setting != "pins.subkey",
        )
        self.fields[setting] = field
        return field

    def _separator(self) -> bytes:
        return values.separator(self.settings.get("separator", ":"))

    def _integer(self, setting: str, *, least: int) -> int | None:
        if setting not in self.settings:
            return None
        return values.integer(f"partitioner.{setting}", self.settings[setting], least=least)

    @property
    def named_keys(self) -> Set[bytes]:
        """The routed keys that the settings place by name."""
        return self.pinned_keys.keys()

    def home_of(self, routed: bytes, partitions: int) -> Home:
        """Say where a routed key goes. If it does not decide that alone, the answer is every partition."""
        if routed not in self.pinned_keys:
            return self._own_home(routed, self._fixed_count or partitions)
        pool = self.pinned_keys[routed]
        if len(pool) == 1:
            return Home(pool)
        # Only a pin's `json:` leaves a frame on, so it may not pick as another setting's does.
        is_json = self.fields["pins.subkey"].name.startswith("json:")
        source = self._source_of("pins.subkey")
        return Home(pool, ("pins.subkey", source) if is_json else source)

    def _own_home(self, routed: bytes, partitions: int) -> Home:
        own_fields = (self._source_of(each) for each in self.fields if each not in ROUTING)
        partition = self._place_routed(routed, partitions, self._source_of("route.by") in own_fields)
        return Home(range(partitions) if partition is None else (partition,))

    def zones(self, partitions: int) -> list[dict[int, float]]:
        """Return the sets of partitions that a key may be moved within, with each partition's weight."""
        return [dict.fromkeys(range(self._fixed_count or partitions), 1.0)]

    def _source_of(self, setting: str) -> object:
        """Tell fields apart. Two callables may share a name."""
        given = self.settings.get(setting)
        return given if callable(given) else self.fields[setting].name

    def movement(self, before: int, after: int) -> Movement:
        """Say where keys go when the topic's count changes. Raise ConfigError if it cannot serve either.

        Under the order "subkey", that is where each key and field together go.
        """
        self.check_count(before)
        self.check_count(after)
        if self.order == "none":
            return "anywhere"
        if self._fixed_count or before == after:
            return "none"
        movement = self._growth(min(before, after), max(before, after))
        return "anywhere" if after < before and movement == "onto_new" else movement

    def _growth(self, before: int, after: int) -> Movement:
        """The strategy's own `movement`, for two counts that it serves, of which `after` is the larger."""
        return "unknown"

    def canonical_settings(self) -> dict[str, Any]:
        """Return the settings as text, in one spelling and without defaults. A callable stays as it is."""
        texts = {
            "partitions": self._fixed_count,
            "pins": pins.text(self.pinned_keys) or None,
            READ: "objects" if self.reads_objects else None,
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

    def partition_many(
        self, keys: Keys | Integers, partitions: int, *, threads: int = 1, key_type: KeyType | None = None
    ) -> "array[int]":
        return columns.place(self, keys, partitions, threads, key_type)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the same settings, and starts with fresh state."""
        return type(self), (self.topic, self.settings)

    def __repr__(self) -> str:
        # No values: a user's own settings may hold a secret.
        return f"<partitioner {self.name}, order={self.order!r}>"
