"""The placements that runs choose from. Real strategies place the keys, once."""

from functools import cache

from partitioners.strategies import Placement

KEYS = ["eu:a", "eu:b", "us:c", "us:d", "in:e", "in:f"]
JAVA = {"partitioner": "java"}
STABLE = {"partitioner": "stable", "partitioner.base": 2}
STRATEGIES = [
    JAVA,
    STABLE,
    {"partitioner": "consistent_random"},
    {"partitioner": "region", "partitioner.region.from": "prefix", "partitioner.regions": "eu=50%; *=50%"},
]


class Plan:
    """Like a producer's own, it is equal only to itself."""

    def __init__(self, placement):
        self.partitions, self.homes = placement.partitions, _homes(placement)


@cache
def _homes(placement):
    return tuple(placement.build().partition_many(KEYS, placement.partitions))


@cache
def _placement(settings, count):
    return Placement(dict(settings), count)


def placement(settings, count):
    return _placement(tuple(settings.items()), count)


def changed(old, count, random):
    """Return `old` with another strategy, a pin, or more partitions, or with several of those."""
    settings, kind = dict(old.settings), random.random()
    if kind < 0.5:
        pinned = random.sample(KEYS[::2], random.choice([1, 1, 2]))
        settings["partitioner.pins"] = "; ".join(f"{key}={random.randrange(count)}" for key in sorted(pinned))
    elif kind < 0.85:
        settings = random.choice(STRATEGIES)
    return placement(settings, count)


def movement(settings, before, after):
    return placement(settings, before).build().movement(before, after)
