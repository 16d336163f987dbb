"""Works out which partitioners, at which counts, put a sample of keys where they are."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partitioners.analysis.counts import Numbers
from partitioners.analysis.where import CLIENTS, spreads_empty_keys
from partitioners.errors import ConfigError
from partitioners.strategies import create
from partitioners.strategies.native import Strategy

_MOST_WRITERS = 6
_FALSE_ALARMS = 0.01
_MOST_EARLIER_COUNTS = 1024


@dataclass(frozen=True)
class Rule:
    name: str
    partitions: int
    strategy: Strategy

    def home(self, key: bytes) -> int:
        """Return -1 for a key that it refuses, such as one of an unknown region."""
        try:
            return self.strategy.partition(key, self.partitions)
        except ValueError:
            return -1

    def explains(self, keys: pa.Array, parts: Numbers) -> NDArray[np.bool_]:
        try:
            homes = np.asarray(self.strategy.partition_many(keys, self.partitions))
        except ValueError:
            homes = np.array([self.home(key) for key in keys.to_pylist()])
        found: NDArray[np.bool_] = homes == parts
        if spreads_empty_keys(self.strategy):
            found[np.from_dlpack(pc.binary_length(keys)) == 0] = True
        return found


def find_writers(keys: pa.Array, parts: Numbers, partitions: int, own: Mapping[str, Strategy]) -> list[Rule]:
    """Pick, again and again, the rule that is least likely to match the unexplained keys by chance."""
    rules = list(_candidates(partitions, own))
    matches = [rule.explains(keys, parts) for rule in rules]
    todays = [rule.partitions == partitions and rule.name != "stable" for rule in rules]
    # The more rules we try, the more evidence one needs.
    hurdles = [math.log((sum(todays) if today else len(rules)) / _FALSE_ALARMS) for today in todays]
    unexplained = np.ones(len(keys), bool)
    writers: list[Rule] = []
    while unexplained.any() and len(writers) < _MOST_WRITERS:
        within = np.cumsum(np.bincount(parts[unexplained], minlength=partitions))
        scores = [
            _evidence(
                int(np.count_nonzero(match & unexplained)), within[rule.partitions - 1], rule.partitions
            )
            - hurdle
            for rule, match, hurdle in zip(rules, matches, hurdles, strict=True)
        ]
        best = int(np.argmax(scores))
        if scores[best] <= 0:
            # Every rule agrees on one partition, so chance cannot be the test for that.
            if partitions > 1 and within[0] == within[-1] and within[0] >= 5:
                writers.append(Rule("single", 1, create("single")))
            break
        writers.append(rules[best])
        unexplained &= ~matches[best]
    return writers


def _candidates(partitions: int, own: Mapping[str, Strategy]) -> Iterator[Rule]:
    strategies = {**own, **{name: create(name) for name in CLIENTS}}
    earlier = range(min(partitions - 1, _MOST_EARLIER_COUNTS), 1, -1)
    for count in [partitions, *earlier]:
        for name, strategy in strategies.items():
            if count != partitions and name == "weighted" and len(earlier) > 32:
                continue  # each count would need a table of its own
            try:
                strategy.check_count(count)
            except ConfigError:
                continue
            yield Rule(name, count, strategy)
    for base in earlier:
        yield Rule("stable", partitions, create({"partitioner": "stable", "partitioner.base": base}))


def _evidence(matched: int, tried: int, partitions: int) -> float:
    """Minus the logarithm of the Chernoff bound on matching this often by chance."""
    if not tried or matched * partitions <= tried:  # an empty key matches outside the partitions too
        return 0
    share, chance = matched / tried, 1 / partitions
    missed = (1 - share) * math.log((1 - share) / (1 - chance)) if share < 1 else 0
    return tried * (share * math.log(share / chance) + missed)
