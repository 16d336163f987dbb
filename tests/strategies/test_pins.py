"""Pinned keys go where they are told, and every other key stays where Java put it."""

import json
import pickle
from types import SimpleNamespace

import pyarrow as pa
import pytest

from partitioners import ConfigError, Partitioner, create
from partitioners.adapters import for_aiokafka, for_kafka_python
from partitioners.strategies import Placement
from partitioners.strategies.registry import BUILT_IN
from tests.strategies.test_golden import KEYS, ROWS, settings_of
from tests.support import recorded
from tests.support.clients import deliver

PINNED = {key: position % 12 for position, key in enumerate(KEYS[:40])}
SPLIT = {"partitioner": "java", "partitioner.pins": "acme=2-5,9"}
# Recorded from Java: BJ is split over 2-5,9 and SH over all 12, by the whole key.
RECORDED_SPLIT = "12 hot_key|route.by=prefix|hot.mode=subkey|hot.keys=BJ=2-5,9; SH|hot.subkey=key"
AS_RECORDED = {
    "partitioner": "java",
    "partitioner.route.by": "prefix",
    "partitioner.pins": "BJ=2-5,9; SH=0-11",
    "partitioner.pins.subkey": "key",
}


def pinned(pins, name="java", **more):
    settings = {f"partitioner.{setting.replace('_', '.')}": value for setting, value in more.items()}
    return create({"partitioner": name, "partitioner.pins": pins, **settings})


def column(name):
    return [int(row[name]) for row in ROWS]


def each_way_without_a_broker(settings, keys):
    partitioner, hook, record_hook = create(settings), for_aiokafka(settings), for_kafka_python(settings)
    cluster = SimpleNamespace(partitions_for_topic=lambda _: range(12))
    cluster.available_partitions_for_topic = cluster.partitions_for_topic
    yield [partitioner.partition(key, 12) for key in keys]
    yield list(partitioner.partition_many(keys, 12))
    yield list(partitioner.partition_many(pa.array(keys * 50), 12, threads=2))[-len(keys) :]
    yield [hook(key, range(12), range(12)) for key in keys]
    yield [record_hook.partition("orders", key, key, b"", b"", cluster) for key in keys]


@pytest.mark.parametrize("name", [name for name in ROWS[0] if name.startswith("12 ")])
def test_only_the_pinned_keys_leave_their_recorded_partitions(name):
    settings = settings_of(name[3:]) | {"partitioner.pins": PINNED}
    routed = [key.partition(b":")[0] for key in KEYS] if "route.by=prefix" in name else KEYS
    expected = [PINNED.get(key, home) for key, home in zip(routed, column(name), strict=True)]
    assert expected != column(name)
    for found in each_way_without_a_broker(settings, KEYS):
        assert found == expected


def test_a_split_key_is_picked_as_java_picks():
    for found in each_way_without_a_broker(AS_RECORDED, KEYS):
        assert found == column(RECORDED_SPLIT)


def test_the_producer_heeds_pins_and_splits(connect):
    settings = AS_RECORDED | {"partitioner.pins": "BJ=2-5,9; SH=0-11; bj=1"}
    expected = [1 if k.startswith(b"bj:") else p for k, p in zip(KEYS, column(RECORDED_SPLIT), strict=True)]
    producer = connect(settings)
    assert deliver(producer, "orders", KEYS) == expected
    producer.produce_columns("orders", key=pa.array(KEYS))
    counts = producer.stats()["topics"]["orders"]["partitions"]
    assert [counts[p]["acknowledged"] for p in range(12)] == [2 * expected.count(p) for p in range(12)]


@pytest.mark.parametrize("name", [name for name, kind in BUILT_IN.items() if kind.order != "none"])
def test_every_strategy_that_keeps_order_takes_them(name):
    needs = {
        "stable": {"base": 5},
        "region": {"regions": "*"},
        "weighted": {"weights": "*=1"},
        "hot_key": {"hot_mode": "isolate", "hot_keys": "acme=0"},
    }.get(name, {})
    keys = [key for key in KEYS if key]
    homes = pinned("", name, **needs).partition_many(keys, 12)
    with_pins = pinned(PINNED, name, **needs)
    assert list(with_pins.partition_many(keys, 12)) == list(map(PINNED.get, keys, homes))
    assert with_pins.order == "key"


def test_your_own_rule_is_not_asked_about_a_pinned_key_or_told_of_the_pins():
    class Own(Partitioner):
        def partition(self, key, partitions):
            assert key != b"acme"
            assert not self.settings
            return len(key)

    assert list(pinned("acme=1", Own).partition_many(["acme", "globex"], 12)) == [1, 6]
    assert list(pinned("acme=1", lambda key, count: 7).partition_many(["acme", "globex"], 12)) == [1, 7]


def test_a_split_has_a_field_apart_from_the_strategys():
    region = {"regions": "BJ=0; *=1", "region_from": "header:region"}
    split = pinned("acme=2-5,9", "region", pins_subkey="header:user", **region)
    users = [(key, p) for key, p in zip(KEYS, column(RECORDED_SPLIT), strict=True) if key.startswith(b"BJ:")]
    assert [(user, split.partition("acme", 12, headers={"user": user})) for user, _ in users] == users
    assert split.partition("globex", 12, headers={"region": "BJ"}) == 0
    assert (split.order, split.splits_keys) == ("subkey", True)


@pytest.mark.parametrize("value", [None, b"{}", b"not JSON", b'{"user": [1]}', b"\xff"])
def test_a_record_without_its_subkey_goes_to_the_first_partition(value):
    for field in ("json:user", "header:user"):
        assert create(SPLIT | {"partitioner.pins.subkey": field}).partition("acme", 12, value=value) == 2


def test_an_error_in_your_own_subkey_is_not_hidden():
    with pytest.raises(ValueError, match="invalid literal"):
        create(SPLIT | {"partitioner.pins.subkey": lambda key, *_: int(key)}).partition("acme", 12)


def test_a_pin_on_the_empty_key_leaves_keyless_records_spread():
    partitioner = pinned("hex:=3", sticky_bytes=0)
    assert partitioner.partition(b"", 4) == 3
    assert {partitioner.partition(None, 4) for _ in range(4)} == {0, 1, 2, 3}


@pytest.mark.parametrize(
    "written",
    [
        "hex:ff00 = 7 ; acme=3",
        "hex:61636d65=3, HEX:FF00=7-7",
        {"acme": 3, b"\xff\x00": [7]},
        ["acme=3", "hex:ff00=7"],
        '{"acme": 3, "hex:ff00": "7"}',
    ],
)
def test_every_spelling_has_one_stored_form(written):
    placement = Placement({"partitioner": "java", "partitioner.pins": written}, 12)
    assert json.loads(placement.to_json())["settings"]["partitioner.pins"] == "acme=3; hex:ff00=7"
    copy = pickle.loads(pickle.dumps(Placement.from_json(placement.to_json()).build()))
    assert list(copy.partition_many(["acme", b"\xff\x00"], 12)) == [3, 7]


@pytest.mark.parametrize("source", ["java", min])
def test_no_pins_are_left_out_of_a_placement(source):
    assert Placement({"partitioner": source, "partitioner.pins": {}}, 12) == Placement(source, 12)


def test_the_most_pins_fit_in_one_kafka_record():
    homes = recorded.java_placement(12)
    most = {f"{number:036}": number % 12 for number in range(10_000)}
    placement = Placement({"partitioner": "java", "partitioner.pins": most}, 12)
    assert len(placement.to_json()) < 500_000
    assert list(placement.build().partition_many([*most, *homes], 12)) == [*most.values(), *homes.values()]
    with pytest.raises(ConfigError, match="10,001 entries, and the limit is 10,000"):
        pinned(most | {"acme": 0})


@pytest.mark.parametrize(("name", "needs"), [("java", {}), ("stable", {"base": 2}), (min, {})])
def test_with_a_pin_out_of_range_no_key_is_placed(name, needs):
    partitioner = pinned("acme=1; globex=7", name, **needs)
    for use in (
        lambda: partitioner.partition("acme", 7),
        lambda: partitioner.partition("other", 7),
        lambda: partitioner.partition_many([], 7),
        lambda: partitioner.movement(7, 14),
        lambda: Placement(partitioner, 7),
    ):
        with pytest.raises(ConfigError, match="puts 'globex' on partition 7, but the topic has only 7"):
            use()
    assert partitioner.partition("globex", 8) == 7


class Unordered(Partitioner):
    order = "none"

    def partition(self, key, partitions):
        return 0


class WithOwnPins(Unordered):
    order, takes = "key", ("pins",)


@pytest.mark.parametrize(
    ("pins", "name", "more", "message"),
    [
        ("acme=1; hex:61636d65=2", "java", {}, "gives a name twice"),
        ("acme", "java", {}, "needs a partition, as in acme=3"),
        ("acme=-1", "java", {}, "where partitions such as"),
        ({"acme": True}, "java", {}, "where partitions such as"),
        ({7: 1}, "java", {}, "a name must be text"),
        ("*=1", "java", {}, "is not a key"),
        (7, "java", {}, "must be NAME=VALUE entries"),
        ("acme=4", "java", {"partitions": 4}, "but partitioner.partitions is 4"),
        ("acme=1-2", "java", {}, "gives 'acme' several partitions"),
        ("acme=1", "java", {"pins_subkey": "header:user"}, "no pin has several partitions"),
        ("acme=1-2", "java", {"pins_subkey": "prefix"}, "would spread nothing"),
        ({str(n): "0-49999" for n in range(21)}, "java", {}, "over 1,000,000 partitions in all"),
        ("acme=1", "hot_key", {"hot_mode": "spread"}, "needs a strategy that keeps order"),
        ("acme=1", Unordered, {}, "needs a strategy that keeps order"),
        ("acme=1", "round_robin", {}, "is not used by round_robin, which keeps no key in order"),
        ("acme=1", WithOwnPins, {}, "Give yours another name"),
    ],
)
def test_bad_pins_are_refused(pins, name, more, message):
    with pytest.raises(ConfigError, match=message):
        pinned(pins, name, **more)


def test_a_hook_refuses_a_subkey_that_its_client_does_not_show():
    with pytest.raises(ConfigError, match="cannot work with aiokafka"):
        for_aiokafka(SPLIT | {"partitioner.pins.subkey": "header:user"})
