import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners import ConfigError, create
from tests.support.traffic import distinct_keys, mixed

java = create("java")


def hot(mode, keys=None, subkey=None):
    settings = {"partitioner.hot.mode": mode, "partitioner.hot.keys": keys, "partitioner.hot.subkey": subkey}
    return create({"partitioner": "hot_key", **settings})


def test_each_mode_has_its_order():
    modes = hot(" ISOLATE ", "a=0"), hot("subkey", "a", "header:h"), hot("Spread")
    assert [mode.order for mode in modes] == ["key", "subkey", "none"]


@given(st.binary(), st.integers(4, 60))
def test_isolate_moves_other_keys_only_off_reserved_partitions(key, partitions):
    isolate = hot("isolate", "acme=0; globex=3")
    found, home = isolate.partition(key, partitions), java.partition(key, partitions)
    assert (isolate.partition("acme", partitions), isolate.partition("globex", partitions)) == (0, 3)
    assert found not in (0, 3)
    assert found == home or home in (0, 3)


def test_isolate_keeps_keyless_records_off_reserved_partitions():
    isolate = hot("isolate", {"acme": 1})
    assert {isolate.partition(None, 4, value=bytes(16384)) for _ in range(8)} == {0, 2, 3}


def test_isolate_reserves_a_range_and_splits_its_key_as_subkey_does():
    isolate, subkey = (hot(mode, "acme=0-2,7; globex=4", "header:user") for mode in ("isolate", "subkey"))
    users = [{"user": str(user)} for user in range(300)]
    placed = [isolate.partition("acme", 12, headers=user) for user in users]
    assert placed == [subkey.partition("acme", 12, headers=user) for user in users]
    assert set(placed) == set(isolate.home_of(b"acme", 12).partitions) == {0, 1, 2, 7}
    assert isolate.partition("globex", 12) == 4
    with pytest.raises(ValueError, match="lacks the field header:user"):
        isolate.partition("acme", 12)
    others = {3, 5, 6, 8, 9, 10, 11}
    assert set(isolate.partition_many(distinct_keys(1000), 12)) == others == set(*isolate.zones(12))
    assert {isolate.partition(None, 12, value=bytes(16384)) for _ in range(50)} == others
    with pytest.raises(ConfigError, match="leaves none"):
        hot("isolate", "acme=0-3", "header:user").check_count(4)


def test_subkey_spreads_listed_keys_by_the_field_and_reads_it_for_no_others():
    subkey = hot("subkey", "acme=0-5; globex", "header:user")

    def place(key):
        return [subkey.partition(key, 12, headers={"user": str(user)}) for user in range(300)]

    assert (set(place("acme")), set(place("globex"))) == (set(range(6)), set(range(12)))
    assert place("acme") == place("acme")
    assert subkey.partition("TT0124", 15) == 10
    with pytest.raises(ValueError, match="lacks the field header:user"):
        subkey.partition("acme", 12)


@pytest.mark.parametrize(
    "settings",
    [("isolate", "acme=0; typo=1"), ("subkey", "acme; typo", "header:h"), ("spread", ["acme", "typo"])],
)
def test_hot_keys_shows_each_listed_keys_share(settings):
    partitioner = hot(*settings)
    assert partitioner.hot_keys() == {b"acme": 0, b"typo": 0}
    for key in mixed({b"acme": 0.3}, 100_000):
        partitioner.partition(key, 12, headers={"h": "1"})
    assert partitioner.hot_keys() == {b"acme": pytest.approx(0.3, abs=0.01), b"typo": 0}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ((None,), "is required.*isolate.*keeps every key's order.*subkey.*spread.*keeps no order"),
        (("salt",), "cannot be 'salt'"),
        (("isolate",), "needs partitioner.hot.keys"),
        (("isolate", "acme"), "'acme' needs its partitions"),
        (("isolate", "acme=0-1"), "exactly one partition, or split it"),
        (("isolate", "acme=0-3; globex=3", "header:h"), "shares partition 3"),
        (("isolate", "acme=0-3", "key"), "would spread nothing"),
        (("isolate", "acme=0; globex=0"), "shares partition 0"),
        (("isolate", "acme=0; acme=1"), "'acme=1' gives a name twice"),
        (("isolate", "acme=0", "key"), "hot.subkey is not used"),
        (("subkey", "acme"), "needs partitioner.hot.subkey"),
        (("subkey", "acme", "key"), "would spread nothing"),
        (("spread", "acme=0-3"), "cannot have partitions"),
        (("spread", "acme, globex"), "may not name what it seems"),
        (("spread", ["acme;globex"]), "may not name what it seems"),
        (("subkey", "a:1", "prefix"), "would spread nothing"),
        (("spread", [1234]), "must be text"),
        (("spread", "*"), "not a key"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ConfigError, match=message):
        hot(*settings)


@pytest.mark.parametrize(
    ("keys", "message"), [("a=2", "'a=2' names partition 2"), ("a=0; b=1", "leaves none")]
)
def test_keys_that_do_not_fit_the_topic(keys, message):
    with pytest.raises(ConfigError, match=message):
        hot("isolate", keys).partition("a", 2)
