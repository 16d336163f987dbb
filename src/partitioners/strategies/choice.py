"""One strategy with its settings, checked and ready to be built for any topic."""

from collections.abc import Collection, Mapping
from copy import copy
from typing import Any

from partitioners._native.rules.fields import Field
from partitioners.errors import ConfigError
from partitioners.records import Order
from partitioners.settings import keyless, values
from partitioners.strategies import custom, registry
from partitioners.strategies.base import Partitioner
from partitioners.strategies.native import READ, Strategy
from partitioners.strategies.own_code import name_of

DEFAULT_MAX_BLOCK_MS = 10_000
_SHORTEST_LEASE_MS, DEFAULT_LEASE_MS, LONGEST_LEASE_MS = 1000, 30_000, 300_000

_REQUIRED = (
    "the setting 'partitioner' is required, because any default would move someone's keys. Use 'java' to "
    "place keys as Java does, or 'consistent_random' to leave them where confluent-kafka puts them"
)
_ONLY_PRODUCERS = (
    "partitioner=managed follows the rule that is stored in Kafka, which only our Producer, "
    "SerializingProducer and AIOProducer can do. Name a strategy here: `partitioners show TOPIC` gives it"
)


class Choice:
    def __init__(self, source: Any, settings: Mapping[str, Any], top_level: "Choice | None" = None):
        """`settings` has the names that follow "partitioner.". Those that move no key are inherited."""
        # Topics are built later, when the caller may have changed a list or mapping of theirs.
        self._settings = {
            name: copy(v) if isinstance(v, list | dict | set) else v for name, v in settings.items()
        }
        max_block_ms = top_level.max_block_ms if top_level else DEFAULT_MAX_BLOCK_MS
        self.max_block_ms: int = values.integer(
            "partitioner.max.block.ms", self._settings.pop("max.block.ms", max_block_ms), least=0
        )
        #: What these settings themselves ask for keyless records, beyond the defaults.
        self.demands = keyless.DEFAULTS.taking(dict(self._settings)).demands
        inherited = top_level.keyless if top_level else keyless.DEFAULTS
        self.keyless: keyless.KeylessSettings = inherited.taking(self._settings)
        if source is None or (isinstance(source, str) and not source.strip()):
            raise ConfigError(_REQUIRED)
        #: Whether the topic's placement is kept in Kafka. Then there is nothing to build.
        self.is_managed = isinstance(source, str) and source.strip().lower() == registry.MANAGED
        #: The name of a built-in strategy or an entry point. Any other partitioner has none.
        self.name: str | None = registry.MANAGED
        self.order: Order = "key"
        self.fields: Mapping[str, Field] = {}
        self.is_steerable = True
        self.reads_objects = False
        if self.is_managed:
            self._take_lease()
        else:
            self._take_strategy(source)

    def _take_lease(self) -> None:
        lease_ms = self._settings.pop("lease.ms", DEFAULT_LEASE_MS)
        self.lease_ms = values.integer(
            "partitioner.lease.ms", lease_ms, least=_SHORTEST_LEASE_MS, most=LONGEST_LEASE_MS
        )
        for setting in self._settings:
            raise ConfigError(
                f"{values.quote('partitioner.' + setting)} is not used by managed, which takes its rule from "
                f"Kafka.{values.suggestion(setting, ['lease.ms', 'max.block.ms'], 'partitioner.')} "
                "Store a rule's settings with `partitioners apply`"
            )

    def _take_strategy(self, source: Any) -> None:
        plugin = source.strip().lower() if isinstance(source, str) and ":" not in source else None
        if isinstance(source, str):
            source = registry.find(source)
        if isinstance(source, Strategy):
            # Built anew for each topic, since topics that share a counter starve each other's partitions.
            self._settings = {**source.settings, **self._settings}
            source = source.source
        if not (callable(source) or isinstance(source, Partitioner)):
            raise ConfigError(
                "partitioner must be a name, module:Class, a Partitioner or a callable (key, partitions), "
                f"not {values.quote(source)}"
            )
        self._source = source
        self._built_in = source in registry.BUILT_IN.values()
        if self._built_in:
            self._refuse_unused(source.name, source.takes)
        else:
            self._refuse_unused(name_of(source), custom.settings_taken(source))
        self.name = source.name if self._built_in else plugin
        sample = self.sample()
        self.order, self.fields, self.reads_objects = sample.order, sample.fields, sample.reads_objects
        self.is_steerable = self._built_in and sample.is_steerable

    def refuse_if_managed(self) -> None:
        if self.is_managed:
            raise ConfigError(_ONLY_PRODUCERS)

    def refuse_if_reads_objects(self, client: str) -> None:
        if self.reads_objects:
            raise ConfigError(
                f"partitioner.read=objects cannot work with {client}, where we see serialized bytes. "
                "Use our SerializingProducer or AsyncSerializingProducer"
            )

    def sample(self) -> Strategy:
        """Return a strategy to ask about settings and counts, without building a user's class."""
        self.refuse_if_managed()
        return self.build(None) if self._built_in else custom.check(self._source, self._settings)

    def canonical_settings(self) -> dict[str, Any]:
        """Return the settings that decide placement, by their full names. A user's own stay as given."""
        found = self.sample().canonical_settings()
        found = found if self._built_in else custom.own_settings(self._source, self._settings) | found
        return {"partitioner": self.name or self._source} | {
            f"partitioner.{name}": found[name] for name in sorted(found)
        }

    def build(self, topic: str | None) -> Strategy:
        self.refuse_if_managed()
        if self._built_in:
            built: Strategy = self._source(topic, self._settings)
            return built
        return custom.Custom(self._source, topic, self._settings)

    def _refuse_unused(self, name: str, takes: Collection[str]) -> None:
        takes = [*takes, READ] if "pins" in takes and READ not in takes else takes
        known = [*takes, "max.block.ms", "topics", *keyless.NAMES]
        for setting in self._settings:
            if setting in takes:
                continue
            users = [other for other, kind in registry.BUILT_IN.items() if setting in kind.takes]
            problem = f"is not used by {name}, but by {', '.join(users)}" if users else "is not a setting"
            if setting == READ or (users and setting.startswith("pins")):
                problem = f"is not used by {name}, which keeps no key in order"
            raise ConfigError(
                f"{values.quote('partitioner.' + setting)} {problem}."
                f"{values.suggestion(setting, known, 'partitioner.')} "
                f"{name} takes {', '.join('partitioner.' + each for each in known)}"
            )
