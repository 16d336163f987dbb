"""What a change is said to reach, against where records are seen to go."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners.moves.reach import of_change
from partitioners.strategies import Placement

NAMES = ["acme", "globex", "BJ", "TT0124"]
USERS = [None, *map(str, range(150))]
RECORDS = [
    *((f"{name}:{user}", {"user": user, "other": f"x{user}"}) for name in NAMES for user in USERS),
    *((name, {"user": user, "other": f"x{user}"}) for name in NAMES for user in USERS),
    *((f"tenant{n}:1", {"user": "1", "other": "1"}) for n in range(1200)),
]
BY_PREFIX = {"route.by": "prefix"}
ISOLATE = {"hot.mode": "isolate", **BY_PREFIX}
SUBKEY = {"hot.mode": "subkey", "hot.subkey": "header:other", **BY_PREFIX}


def by_length(key, partitions):
    return len(key) % partitions


def by_header(key, partitions, *, headers=()):
    return len(dict(headers).get("other") or "") % partitions


# The settings of these show exactly where each key is.
PLAIN = [
    ("java", {}),
    ("java", {"partitions": 6, **BY_PREFIX}),
    ("murmur3", BY_PREFIX),
    ("single", {}),
    ("stable", {"base": 4, **BY_PREFIX}),
    ("region", {"regions": "BJ=0-1; *"}),
    ("region", {"regions": "BJ=40%; *", **BY_PREFIX}),
    ("hot_key", ISOLATE),
    ("hot_key", SUBKEY),
    (by_length, BY_PREFIX),
]
OPAQUE = [
    ("region", {"regions": "x1=0-1; *", "region.from": "header:other", **BY_PREFIX}),
    ("region", {"regions": "acme:1=0-1; *", "region.from": "key", **BY_PREFIX}),
    ("java", {"route.by": "header:other"}),
    (by_header, {}),
]
POOLS = st.lists(st.integers(0, 5), min_size=1, max_size=4, unique=True)


def placement(name, own, count):
    return Placement({"partitioner": name} | {f"partitioner.{each}": own[each] for each in own}, count)


@st.composite
def placements(draw, name, own, count, subkeys):
    pins = draw(st.dictionaries(st.sampled_from(NAMES), POOLS, max_size=3))
    own = own | {"pins": pins}
    if any(len(pool) > 1 for pool in pins.values()):
        own["pins.subkey"] = draw(st.sampled_from(subkeys))
    if name == "hot_key":
        if own["hot.mode"] == "isolate":
            owners = draw(st.dictionaries(st.integers(0, 5), st.sampled_from(NAMES), min_size=1, max_size=5))
            own["hot.keys"] = {key: [p for p in owners if owners[p] == key] for key in owners.values()}
            if len(own["hot.keys"]) < len(owners):
                own["hot.subkey"] = draw(st.sampled_from(["header:other", "key"]))
        else:
            pools = POOLS | st.none()
            own["hot.keys"] = draw(st.dictionaries(st.sampled_from(NAMES), pools, min_size=1, max_size=3))
    return placement(name, own, count)


def seen(old, new):
    was, now = old.build(), new.build()
    pairs = {
        (was.partition(key, old.partitions, headers=h), now.partition(key, new.partitions, headers=h))
        for key, h in RECORDS
    }
    return {a for a, b in pairs if a != b}, {b for a, b in pairs if a != b}


def claimed(old, new):
    return tuple(map(set, of_change(old, new)))


@pytest.mark.parametrize(("name", "own"), PLAIN + OPAQUE)
@settings(max_examples=40, deadline=None)
@given(data=st.data(), after=st.sampled_from([6, 6, 6, 7, 12]))
def test_it_is_never_less_than_the_truth(name, own, data, after):
    subkeys = ["header:user", "header:other"]
    old, new = (data.draw(placements(name, own, count, subkeys)) for count in (6, after))
    (sources, targets), (left, reached) = claimed(old, new), seen(old, new)
    assert left <= sources <= set(range(6))
    assert reached <= targets <= set(range(after))


@pytest.mark.parametrize(("name", "own"), PLAIN)
@settings(max_examples=40, deadline=None, derandomize=True)
@given(data=st.data())
def test_it_is_exact_where_the_settings_show_it(name, own, data):
    old, new = (data.draw(placements(name, own, 6, ["header:user"])) for _ in range(2))
    assert claimed(old, new) == seen(old, new)


def test_one_pin_reaches_two_partitions_of_many():
    # Java puts TT0124 on partition 10 of 15.
    plain, pinned = placement("java", {}, 15), placement("java", {"pins": "TT0124=3"}, 15)
    assert claimed(plain, pinned) == ({10}, {3})
    assert claimed(pinned, plain) == ({3}, {10})
    assert claimed(plain, placement("java", {"pins": "TT0124=10", "sticky.bytes": 1}, 15)) == (set(), set())


def test_a_framed_value_moves_between_a_pins_split_and_that_of_hot_key():
    hot = {"hot.mode": "subkey", "hot.keys": "acme=0-3", "hot.subkey": "json:user"}
    old = placement("hot_key", hot, 6)
    new = placement("hot_key", hot | {"pins": "acme=0-3", "pins.subkey": "json:user"}, 6)
    values = [b'\0\0\0\0\1{"user": %d}' % user for user in range(50)]
    left = {old.build().partition("acme", 6, value=value) for value in values} - {0}
    assert {new.build().partition("acme", 6, value=value) for value in values} == {0}
    assert {1, 2, 3} == left <= claimed(old, new)[0]


def test_a_key_that_was_spread_may_leave_any_partition():
    plain, pinned = (placement("consistent_random", {"pins": pins}, 4) for pins in ("", "hex:=3"))
    assert claimed(plain, pinned) == ({0, 1, 2}, {3})


@pytest.mark.parametrize(("name", "own"), [("consistent", {}), ("java", BY_PREFIX)])
def test_any_other_change_reaches_everything(name, own):
    assert claimed(placement("java", {}, 4), placement(name, own, 6)) == (set(range(4)), set(range(6)))
