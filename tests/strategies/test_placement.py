import json
import pickle
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners import ConfigError, Partitioner, create
from partitioners.strategies import Placement
from partitioners.strategies.registry import BUILT_IN

KEYS = [f"{name}:{number}" for name in ("BJ", "SH", "北京", "acme") for number in range(300)]


def spec(name, settings):
    return {"partitioner": name} | {f"partitioner.{setting}": value for setting, value in settings.items()}


def stored(settings, **members):
    return json.dumps({"version": 1, "partitions": 12, "settings": settings} | members)


class Listed(Partitioner):
    takes = ("vips",)

    def partition(self, key, partitions):
        return int(key.decode() in self.settings["vips"])


@pytest.fixture
def importable(tmp_path, monkeypatch):
    """The module `unwanted`, which nothing may import, and the entry point `listed`."""
    (tmp_path / "unwanted.py").write_text("def rule(*arguments): return 0")
    (tmp_path / "one-1.dist-info").mkdir()
    (tmp_path / "one-1.dist-info/METADATA").write_text("Name: one\nVersion: 1\n")
    (tmp_path / "one-1.dist-info/entry_points.txt").write_text(f"[partitioners]\nlisted = {__name__}:Listed")
    monkeypatch.syspath_prepend(tmp_path)


def test_the_stored_form():
    settings = {
        "sasl.password": "secret",
        "partitioner": "java",
        "partitioner.max.block.ms": 5,
        "partitioner.topics": {"orders": spec(" Stable", {"route.by": "PREFIX", "base": 4})},
    }
    assert Placement(settings, 12, "orders").to_json() == (
        '{"version":1,"partitions":12,"settings":'
        '{"partitioner":"stable","partitioner.base":"4","partitioner.route.by":"prefix"}}'
    )
    assert (
        Placement(settings, 3).to_json() == '{"version":1,"partitions":3,"settings":{"partitioner":"java"}}'
    )


@pytest.mark.parametrize(
    ("name", "written", "canonical"),
    [
        ("java", {"route.by": " Key", "sticky.bytes": 16384}, {}),
        ("java", {"route.by": "skip: 02", "partitions": 8.0}, {"partitions": "8", "route.by": "skip:2"}),
        ("java", {"route.by": "prefix", "separator": b" "}, {"route.by": "prefix", "separator": "hex:20"}),
        ("java", {"route.by": "prefix", "separator": "hex:3a"}, {"route.by": "prefix"}),
        ("java", {"sticky.bytes": 0}, {"sticky.bytes": "0"}),
        (
            "region",
            {"regions": {"*": None, "北京": {7}, "SH": (5, 4), b"BJ": range(4)}, "region.from": "prefix"},
            {"regions": "BJ=0-3; SH=4-5; hex:e58c97e4baac=7; *"},
        ),
        ("region", {"regions": "*; SH=10,50 %; BJ=20.0%"}, {"regions": "BJ=20%; SH=10.5%; *=69.5%"}),
        ("region", {"regions": '{"call:1": 0, "*": "1-2"}'}, {"regions": "hex:63616c6c3a31=0; *=1-2"}),
        ("weighted", {"weights": [2, 2.0, 0.1, "2", *[0] * 8]}, {"weights": "0-1,3=2; 2=0.1; 4-11=0"}),
        ("weighted", {"weights": {"*": 1e-12, 3: 1e12}}, {"weights": "3=1000000000000; *=1e-12"}),
        (
            "hot_key",
            {"hot.mode": "Isolate", "hot.keys": [("acme:2", 1), "acme:1=0"]},
            {"hot.keys": "acme:1=0; acme:2=1", "hot.mode": "isolate"},
        ),
        (
            "hot_key",
            {"hot.mode": "subkey", "hot.keys": {"acme"}, "hot.subkey": "KEY", "route.by": "prefix"},
            {"hot.keys": "acme", "hot.mode": "subkey", "hot.subkey": "key", "route.by": "prefix"},
        ),
    ],
)
def test_spellings_have_one_form_which_places_keys_alike(name, written, canonical):
    placement = Placement(spec(name, written), 12)
    assert placement.to_json() == json.dumps(json.loads(stored(spec(name, canonical))), separators=(",", ":"))
    read = Placement.from_json(placement.to_json().encode())
    assert len({placement, read, Placement(spec(name, canonical), 12), pickle.loads(pickle.dumps(read))}) == 1
    assert read.build().partition_many(KEYS, 12) == create(spec(name, written)).partition_many(KEYS, 12)


@pytest.mark.parametrize("name", BUILT_IN)
def test_no_setting_of_a_strategy_is_lost(name):
    given = {
        "route.by": "prefix",
        "separator": "/",
        "partitions": "4",
        "sticky.bytes": "9",
        "base": "2",
        "regions": "BJ=0; *",
        "region.from": "header:region",
        "weights": "*=1",
        "hot.mode": "subkey",
        "hot.keys": "acme",
        "hot.subkey": "json:user.id",
        "pins": "globex=1-2; initech=3",
        "pins.subkey": "header:user",
    }
    settings = spec(name, {setting: given[setting] for setting in BUILT_IN[name].takes})
    assert Placement.from_json(Placement(settings, 4).to_json()).settings == settings


@given(st.binary(max_size=6) | st.sampled_from([b"*", b"hex:00", b"Call:a:b", b"a=1", b" a", b'["a', b"a\n"]))
def test_any_name_is_read_back(name):
    placement = Placement(spec("hot_key", {"hot.mode": "isolate", "hot.keys": {name: 7}}), 12)
    assert Placement.from_json(placement.to_json()).build().partition(name, 12) == 7


@pytest.mark.parametrize(
    ("path", "value"), [("$.a. b", '{"a":{"b":"TT0124"}}'), ("$.$.a", '{"$":{"a":"TT0124"}}')]
)
def test_a_json_path_is_read_back(path, value):
    text = Placement(spec("java", {"route.by": f"json:{path}"}), 15).to_json()
    assert Placement.from_json(text).build().partition("k", 15, value=value) == 10


def test_it_grows_only_to_counts_that_it_serves():
    four = Placement("java", 4)
    assert four.grown(6) == Placement("java", 6) != four != Placement("fnv1a", 4)
    with pytest.raises(ConfigError, match="from 4 to"):
        four.grown(3)
    with pytest.raises(ConfigError, match="no weight to partition 2"):
        Placement(spec("weighted", {"weights": [1, 1]}), 2).grown(3)
    with pytest.raises(ConfigError, match="has only 4"):
        Placement(spec(Listed, {"partitions": 5}), 4)


def test_an_entry_point_is_stored_and_nothing_changes_it(importable):
    vips = ["acme"]
    placement = Placement(spec("Listed", {"vips": vips}), 2)
    vips.clear()
    placement.settings["partitioner.vips"].clear()
    with pytest.raises(AttributeError):
        placement.partitions = 3
    built = Placement.from_json(placement.to_json()).build("orders")
    assert (built.partition("acme", 2), built.own.topic) == (1, "orders")
    with pytest.raises(ConfigError, match="cannot hold a set"):
        Placement(spec("listed", {"vips": {"acme"}}), 2).to_json()


@pytest.mark.parametrize(
    "settings",
    [
        Listed,
        f"{__name__}:Listed",
        lambda key, partitions: 0,
        spec("java", {"route.by": lambda key, value, headers: key}),
        spec("region", {"regions": "*", "region.from": "call:builtins:max"}),
    ],
)
def test_code_is_a_placement_but_is_not_stored(settings):
    assert len({Placement(settings, 12), Placement(settings, 6).grown(12)}) == 1
    with pytest.raises(ConfigError, match=r"is data.*entry point"):
        Placement(settings, 12).to_json()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (stored({"partitioner": "unwanted:rule"}), "is data"),
        (stored({" Partitioner": "unwanted:rule"}), "not a setting"),
        (stored(spec("java", {"route.by": " CALL : unwanted:rule"})), "is data"),
        (stored(spec("listed", {"route.by": "call:unwanted:rule"})), "is data"),
        (stored(spec("java", {"topics": {"a": "unwanted:rule"}})), "not a setting"),
        (stored({"partitioner": "java", "acks": "0"}), "not a setting"),
        (stored({"partitioner": "jaba"}), "no strategy"),
        (stored({}), "is required"),
        (stored(spec("listed", {"vips": float("nan")})), "cannot hold nan"),
        (stored({"partitioner": "java"}, version=2, more=1), "version 2.*Upgrade"),
        (stored({"partitioner": "java"}, version=True), "'version'"),
        (stored({"partitioner": "java"}, partitions="12"), "whole number"),
        (stored({"partitioner": "java"}, partitions=0), "whole number"),
        (stored({"partitioner": "java"}, more=1), "nothing else"),
        (stored("java"), "an object"),
        ('{"version":1,"version":1}', "a name twice"),
        ("[]", "JSON object"),
        (b"\xff", "not valid JSON"),
        (None, "JSON text"),
        pytest.param("[" * 1_000_000, "not valid JSON", id="deep"),
        pytest.param(stored({"partitioner": "java"}) + " " * 4_000_000, "at most 4,000,000", id="long"),
    ],
)
def test_a_bad_stored_form_is_refused_and_imports_nothing(text, message, importable):
    with pytest.raises(ConfigError, match=message):
        Placement.from_json(text)
    assert "unwanted" not in sys.modules
