"""`balance` on the real broker, as a function and as a command."""

import json
import threading
import time
from collections import Counter

import pytest
from confluent_kafka import KafkaError
from confluent_kafka import Producer as StockProducer

from partitioners import ConfigError, admin, analysis, create
from partitioners.admin.balance_samples import thinned
from partitioners.cli import commands
from partitioners.cluster import topics
from tests.admin.stage import CRC32, JAVA, Stage
from tests.support.broker import wait_until

TENANTS = [f"shop-{number}" for number in range(12)]
# The stock producer that writes these tests' records has no lease.
UNLEASED = {"ignore_unleased": True}


def send(stage, keys, rule=JAVA, **more):
    """Write as producers with this rule would."""
    producer, strategy = StockProducer(stage.servers), create(rule)
    for number, key in enumerate(keys):
        headers = {"user": str(number), "region": "BJ"}
        producer.produce(
            stage.topic, b"", key, strategy.partition(key, 4, headers=headers), headers=headers, **more
        )
    assert producer.flush(30) == 0


def stored(stage):
    return [entry for entry in stage.log() if entry["kind"] == "cut"][-1]["rule"]["settings"]


def keys_on_each(rule):
    return sorted(Counter(create(rule).partition_many(TENANTS, 4)).values())


def balance(stage, rule=None, **how):
    return admin.balance(stage.topic, stage.servers | (rule or {}), **UNLEASED | how)


@pytest.fixture
def skewed(stage):
    assert stage.apply(JAVA).status == "stored"
    send(stage, TENANTS * 200)
    return stage


@pytest.fixture
def run(stage, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def call(*arguments):
        status = commands.run(["balance", stage.topic, "-b", stage.broker.bootstrap, *arguments])
        return status, *capsys.readouterr()

    return call


def test_it_evens_the_topic_and_then_counts_only_what_came_after(skewed):
    surplus = sum(max(count - 3, 0) for count in keys_on_each(JAVA))
    result = balance(skewed)
    assert (result.status, len(result.plan.moves), result.plan.after) == ("cut", surplus, 1)
    assert keys_on_each(stored(skewed)) == [3, 3, 3, 3] != keys_on_each(JAVA)
    assert skewed.log()[-1]["by"] == "balance"

    assert balance(skewed).plan.verdict == "too_few"
    send(skewed, TENANTS * 100, stored(skewed))
    result = balance(skewed, JAVA)
    assert (result.status, result.plan.verdict, result.plan.records) == ("unchanged", "even", 1200)


def test_a_plan_is_dropped_if_the_rule_changed_meanwhile(skewed):
    def change_it(*_):
        return skewed.apply(CRC32, **UNLEASED).status == "cut"

    assert balance(skewed, confirm=change_it).status == "aborted"
    assert stored(skewed) == CRC32


def test_the_command_splits_a_heavy_key_and_joins_it_again(stage, run):
    stage.apply(CRC32)
    send(stage, ["acme\x1b[2J"] * 9 * 200, CRC32)
    status, out, _ = run("--yes")
    assert (status, len(stage.log())) == (0, 1)
    assert "Nothing was moved: the key 'hex:61636d651b5b324a' has 100% of the records" in out

    split = ("--subkey", "header:user", "--ignore-unleased", "--yes")
    status, out, _ = run(*split)
    assert status == 0
    assert "keeps its order only among records with the same header:user" in out
    assert "\x1b" not in out
    pins = {"partitioner.pins": "hex:61636d651b5b324a=0-3", "partitioner.pins.subkey": "header:user"}
    assert stored(stage) == CRC32 | pins
    assert "split by 'header:user', not 'json:user'" in run("--subkey", "json:user")[2]

    send(stage, map(str, range(2000)), stored(stage))
    result = json.loads(run(*split, "--json")[1])
    assert (result["status"], [move["kind"] for move in result["moves"]]) == ("cut", ["join"])
    assert stored(stage) == CRC32


def test_an_isolated_range_is_applied_audited_and_balanced_around(stage, run):
    one = {"partitioner": "hot_key", "partitioner.route.by": "prefix", "partitioner.hot.mode": "isolate"}
    one |= {"partitioner.hot.keys": "acme=0"}
    ranged = one | {"partitioner.hot.keys": "acme=0-1", "partitioner.hot.subkey": "key"}
    keys = [f"{tenant}:{number}" for number in range(600) for tenant in ("acme", "globex")]
    stage.apply(one)
    send(stage, keys, one)
    assert stage.apply(ranged, **UNLEASED).status == "cut"
    send(stage, keys, ranged)
    found = analysis.audit(stage.topic, stage.servers | {"partitioner": "managed"})
    assert (found.split_keys, found.fit.verdict, found.placements[-1].order) == (0, "fits", "key")
    assert found.moved_keys > 200

    status, out, _ = run("--subkey", "key", "--ignore-unleased", "--yes")
    assert (status, "Each record key stays in order" in out) == (0, True)
    assert stored(stage) == ranged | {"partitioner.pins": "globex=2-3", "partitioner.pins.subkey": "key"}


@pytest.mark.slow
def test_a_topic_that_is_not_managed_is_shown_its_pins_and_the_way_to_adopt(stage, run):
    send(stage, TENANTS * 200, CRC32)
    status, out, err = run("--yes")
    assert "partitioner.pins=" in out, out + err
    [pins] = [line.strip().partition("=")[2] for line in out.splitlines() if "partitioner.pins=" in line]
    assert (status, keys_on_each(CRC32 | {"partitioner.pins": pins})) == (1, [3, 3, 3, 3])
    assert f"partitioners apply {stage.topic} -b HOST:PORT -X partitioner=consistent_random" in out
    assert "are not where the rule puts them" in run("-X", "partitioner=java")[2]
    assert "cannot be watched, as it is not managed" in run("--watch", "--yes")[2]
    assert stage.placement not in stage.broker.topics()


def test_nothing_moves_on_a_dry_run_a_no_or_a_refusal(skewed, run, monkeypatch):
    assert run("--dry-run")[0] == 0
    monkeypatch.setattr("sys.stdin.readline", lambda: "n\n")
    assert run("--ignore-unleased")[0] == 1
    for arguments, message in (
        (["--yes"], "a writer has no lease"),
        (["-X", "partitioner=sarama"], "starts from its stored rule"),
        (["--subkey", "key"], "would spread nothing"),
        (["--subkey", "call:os:getcwd"], "cannot be a callable"),
        (["--watch"], "pass --yes too"),
        (["--cooldown", "1m"], "used only with --watch"),
        (["--window", "soon"], "not a span"),
        (["--window", "0"], "window must be a number from 1"),
    ):
        status, _, errors = run(*arguments)
        assert (status, message in errors) == (2, True), errors
    assert len(skewed.log()) == 1


@pytest.mark.parametrize("name", ["single", "round_robin"])
def test_a_rule_without_order_by_key_is_refused(stage, name):
    with pytest.raises(ValueError, match="pins cannot balance it"):
        balance(stage, {"partitioner": name})


def test_a_key_whose_region_is_in_a_header_is_not_pinned(stage):
    rule = {
        "partitioner": "region",
        "partitioner.regions": "BJ=0-3",
        "partitioner.region.from": "header:region",
    }
    send(stage, TENANTS[:5] * 300, rule)
    assert not balance(stage, rule).plan.moves


def test_records_before_the_window_do_not_count(skewed):
    with Stage(skewed.broker) as old:
        send(old, TENANTS * 100, timestamp=int(time.time() * 1000) - 3_600_000)
        assert [balance(old, window=seconds).plan.records for seconds in (600, 7200)] == [0, 1200]


def test_it_waits_for_a_running_group_that_lags_but_not_for_a_stopped_one(stage):
    stage.apply(JAVA)
    send(stage, TENANTS * 200, timestamp=int(time.time() * 1000) - 120_000)
    stage.commit("stopped", [0] * 4)
    member = stage.member("slow")
    stage.commit("slow", [1] * 4, consumer=member)
    result = balance(stage)
    assert (result.status, "'slow-" in result.reason, "stopped" in result.reason) == ("lagging", True, False)
    assert balance(stage, max_lag=300, dry_run=True).status == "planned"
    assert balance(stage, ignore_groups=[f"slow-{stage.topic}"], dry_run=True).status == "planned"
    stage.commit("slow", stage.ends(), consumer=member)
    assert balance(stage).status == "cut"


def test_a_watch_outlives_an_outage_and_an_aborted_change(skewed, monkeypatch):
    stop = threading.Event()
    how = {"interval": 0.1, "cooldown": 0, "timeout": 1, "stop": stop}
    watch = admin.keep_balanced(skewed.topic, skewed.servers, **UNLEASED | how)

    def after_more_traffic():
        send(skewed, TENANTS * 50)
        return next(watch).status

    assert next(watch).status == "waiting"
    with monkeypatch.context() as patch:
        patch.setattr(topics, "partitions", lambda *_, **__: topics.Reply(error=KafkaError._TRANSPORT))
        assert next(watch).status == "failed"

    skewed.lease("never ready", 300_000)
    assert after_more_traffic() == "aborted"
    skewed.lease("never ready", 0)
    wait_until(lambda: after_more_traffic() == "cut")
    assert keys_on_each(stored(skewed)) == [3, 3, 3, 3]
    stop.set()
    assert list(watch) == []


def test_bad_options_are_refused_before_any_connection():
    with pytest.raises(TypeError, match="keep must be a list"):
        admin.balance("orders", {}, keep="acme")
    with pytest.raises(ConfigError, match="neither text nor hex"):
        admin.balance("orders", {}, keep=["hex:xyz"])
    with pytest.raises(ValueError, match="least_gain must be"):
        admin.balance("orders", {}, least_gain=float("nan"))


def test_a_long_window_is_sampled_all_through_and_in_proportion():
    spans = {0: range(100, 80_100), 1: range(20_000), 2: range(5, 6)}
    stretches = list(thinned(spans, 1000))
    taken = {p: [offset for each in stretches for offset in each.get(p, ())] for p in spans}
    assert [len(set(taken[partition])) for partition in spans] == [800, 200, 0]
    assert Counter((offset - 100) // 20_000 for offset in taken[0]) == dict.fromkeys(range(4), 200)
    assert list(thinned(spans, 200_000)) == [spans]
