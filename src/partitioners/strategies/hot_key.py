from collections.abc import Sequence, Set

from partitioners._native.rules.fields import Field
from partitioners._native.rules.hot_key import HotKeyRule
from partitioners._native.rules.layout import Layout
from partitioners._native.rules.loads import Loads
from partitioners._native.rules.spread import SpreadRule
from partitioners.errors import ConfigError
from partitioners.records import Movement, Order
from partitioners.settings import assignments, values
from partitioners.settings.assignments import Entry, Ranges
from partitioners.strategies.framing import Naming
from partitioners.strategies.modular import Modular
from partitioners.strategies.native import ROUTING, Home

# Of the bare rule. A split's field may weaken it.
_ORDERS: dict[str, Order] = {"isolate": "key", "subkey": "key", "spread": "none"}
_MODES = (
    "'isolate' gives each listed key partitions of its own, and keeps every key's order unless it is split; "
    "'subkey' spreads listed keys by a field, and keeps their order only within that field; "
    "'spread' finds hot keys and sends them where the load is least, and keeps no order"
)
_MOST_LISTED_PARTITIONS = 2_000_000


class HotKey(Modular):
    """Relieves the partitions of keys that carry much of the traffic. Other keys stay as in `java`.

    Each mode makes a different promise about order, so there is no default. `hot_keys()` shows the
    hot keys and their shares.
    """

    name = "hot_key"
    takes = (*ROUTING, "hot.mode", "hot.keys", "hot.subkey")

    def _set_up(self) -> HotKeyRule | SpreadRule:
        self.mode = _mode(self.settings.get("hot.mode"))
        self.order = _ORDERS[self.mode]
        named = assignments.by_name(
            assignments.entries("partitioner.hot.keys", self.settings.get("hot.keys", ""))
        )
        if None in named:
            raise named[None].error("is not a key. List each hot key by name")
        if not named and self.mode != "spread":
            raise ConfigError(f"hot.mode={self.mode} needs partitioner.hot.keys, such as 'acme=0; globex=1'")
        self._claims = [(entry, self._ranges(entry)) for entry in named.values()]
        self._listed = {n: r for n, (_, r) in zip(named, self._claims, strict=True) if n is not None}
        if self.mode == "isolate":
            assignments.refuse_overlaps(self._claims, "Each key needs partitions of its own")
        if sum(map(_size, set(self._listed.values()))) > _MOST_LISTED_PARTITIONS:
            raise ConfigError(
                f"partitioner.hot.keys lists over {_MOST_LISTED_PARTITIONS:,} partitions in all"
            )

        listed, subkey = list(self._listed), self._splitting_field()
        self._key_rule = (
            SpreadRule(listed) if self.mode == "spread" else HotKeyRule(self.mode, listed, subkey)
        )
        return self._key_rule

    def _splitting_field(self) -> Field | None:
        is_needed = self.mode == "subkey" or any(_size(ranges) > 1 for ranges in self._listed.values())
        if "hot.subkey" not in self.settings:
            if is_needed:
                raise ConfigError("hot.mode=subkey needs partitioner.hot.subkey: a field such as header:user")
            return None
        if self.mode == "spread":
            raise ConfigError("partitioner.hot.subkey is not used by hot.mode=spread, but by subkey")
        if not is_needed:
            raise ConfigError(
                "partitioner.hot.subkey is not used by hot.mode=isolate, because no key has several "
                "partitions. Split a key, as in acme=0-3, or remove it"
            )
        return self._subkey("hot.subkey")

    def hot_keys(self) -> dict[bytes, float]:
        """Return the hot keys, listed or found, with each one's estimated share of the recent records."""
        return dict(sorted(self._key_rule.shares().items(), key=lambda item: -item[1]))

    @property
    def named_keys(self) -> Set[bytes]:
        return super().named_keys | self._listed.keys()

    def _namings(self) -> list[Naming]:
        setting = "partitioner.hot.keys" + " and partitioner.pins" * bool(self.pinned_keys)
        return [Naming(setting, self.fields["route.by"], self.named_keys)]

    def unreserved(self, partitions: int) -> list[int]:
        """Return the partitions that keys which are not listed may use."""
        claims = self._listed.values() if self.mode == "isolate" else ()
        reserved = {each for ranges in claims for span in ranges for each in span}
        return [each for each in range(self._fixed_count or partitions) if each not in reserved]

    def zones(self, partitions: int) -> list[dict[int, float]]:
        return [dict.fromkeys(self.unreserved(partitions), 1.0)]

    def _own_home(self, routed: bytes, partitions: int) -> Home:
        if self.mode == "spread":
            return Home(range(partitions))
        if routed in self._listed and (self.mode == "subkey" or _size(self._listed[routed]) > 1):
            pool = assignments.expand(self._listed[routed]) or range(partitions)
            return Home(pool, self._source_of("hot.subkey"))
        return super()._own_home(routed, partitions)

    def _growth(self, before: int, after: int) -> Movement:
        if self.mode == "isolate" and len(self.unreserved(before)) == 1:
            return "onto_new"  # the other keys had one partition, so there is no old one to move to
        # A listed key stays, or jumps within all partitions. The others follow the modulo.
        return super()._growth(before, after)

    def _own_texts(self) -> dict[str, str | None]:
        listed = assignments.named_text({n: assignments.ranges_text(r) for n, r in self._listed.items()})
        return {"hot.mode": self.mode, "hot.keys": listed or None}

    def _ranges(self, entry: Entry) -> Ranges:
        ranges = () if entry.value is None else entry.ranges(entry.value)
        if self.mode == "isolate" and not ranges:
            raise entry.error("needs its partitions under hot.mode=isolate, as in acme=0 or acme=0-3")
        if self.mode == "isolate" and _size(ranges) > 1 and "hot.subkey" not in self.settings:
            raise entry.error(
                "has several partitions. Give it exactly one partition, or split it by a field, as in "
                "partitioner.hot.subkey=header:user"
            )
        if self.mode == "spread" and ranges:
            raise entry.error("cannot have partitions under hot.mode=spread, which uses them all")
        return ranges

    def _lay_out(self, partitions: int) -> Layout:
        assignments.check_size(self.name, partitions)
        if self.mode == "spread":
            return Loads(partitions)
        for entry, ranges in self._claims:
            if ranges:
                entry.check_within(ranges, partitions)
        expanded = {ranges: assignments.expand(ranges) for ranges in {r for _, r in self._claims}}
        pools: list[Sequence[int] | None] = [expanded[ranges] or None for _, ranges in self._claims]
        if self.mode == "isolate":
            free = self.unreserved(partitions)
            if not free:
                raise self._claims[-1][0].error(
                    f"leaves none of the topic's {partitions} partitions to other keys"
                )
            is_free = set(free).__contains__
            pools += [free, [not is_free(partition) for partition in range(partitions)]]
        return Layout(partitions, pools)


def _size(ranges: Ranges) -> int:
    return sum(map(len, ranges))


def _mode(given: object) -> str:
    mode = given.strip().lower() if isinstance(given, str) else ""
    if mode not in _ORDERS:
        problem = "is required" if given is None else f"cannot be {values.quote(given)}"
        raise ConfigError(f"partitioner.hot.mode {problem}. {_MODES}")
    return mode
