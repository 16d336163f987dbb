"""What `plan` prints is pasted into a partitioner, which then places the same records."""

import random
import re
from collections import Counter, defaultdict

import pytest
from confluent_kafka import murmur2

from partitioners import create
from partitioners.analysis import KeyCounts, plan
from partitioners.cli import reports
from tests.support.traffic import distinct_keys, max_over_mean, zipf

BY_PREFIX = {"partitioner.route.by": "prefix"}
SPLIT = {"partitioner": "hot_key", "partitioner.hot.mode": "subkey", "partitioner.hot.subkey": "key"}


def tenants(heavy, records=40_000, users=5000):
    """The others share what the heavy ones leave."""
    chance, light = random.Random(1), [f"t{number}" for number in range(300)]
    weights = [*heavy.values()] + [(1 - sum(heavy.values())) / len(light)] * len(light)
    return [
        f"{name}:{chance.randrange(users)}" for name in chance.choices([*heavy, *light], weights, k=records)
    ]


def planned(keys, *arguments):
    with KeyCounts.of(keys) as counts:
        return plan(counts, *arguments)


def are_together(labels, placed):
    homes = defaultdict(set)
    for label, partition in zip(labels, placed, strict=True):
        homes[label].add(partition)
    return max(map(len, homes.values())) == 1


def test_a_heavy_tenant_is_split_with_every_key_in_order(capsys):
    result = planned(tenants({"acme": 0.4}), 12, BY_PREFIX)
    best, whole = (result.strategies[name] for name in (result.recommended, result.recommended_grouped))
    assert (best.settings["partitioner.hot.subkey"], best.order, best.groups) == ("key", "key", None)
    assert result.best_ordered == 1 <= best.max_over_mean < 1.15
    assert (whole.groups, whole.max_over_mean) == ("prefix", pytest.approx(4.8, abs=0.1))
    reports.plan(result)
    words = " ".join(capsys.readouterr().out.split())
    assert "keeps each key in order can beat 1.00. None that keeps each prefix in order can beat 4." in words
    assert "a key keeps its order, but its prefix does not" in words


@pytest.mark.parametrize(
    ("keys", "partitions", "settings"),
    [
        (lambda: tenants({"acme": 0.4}), 12, BY_PREFIX),
        (lambda: tenants({"123": 0.3, "[x": 0.2, "a=b;": 0.08, "*": 0.05}), 24, BY_PREFIX),
        (lambda: tenants({"true": 0.5}, users=7), 8, BY_PREFIX),
        (lambda: tenants({"": 0.5}), 6, BY_PREFIX),
        (
            lambda: [f"{n % 997:03}{key.decode()}" for n, key in enumerate(zipf(1.3, 40_000))],
            12,
            {"partitioner.route.by": "skip:3"},
        ),
        (lambda: zipf(0.9, 60_000, 500), 6, {}),
        (lambda: zipf(0.8, 60_000, 60), 8, {"partitioner": "consistent_random"}),
    ],
)
def test_pasted_settings_give_the_figure_and_the_order_shown(keys, partitions, settings, capsys):
    keys = keys()
    result = planned(keys, partitions, settings)
    reports.plan(result)
    blocks = re.findall(
        r"mean\s+([\d.]+),\s+keeping\s+([^)]*)\)\n((?:partitioner.*\n)+)", capsys.readouterr().out
    )
    assert float(blocks[-1][0]) < 0.97 * result.strategies[result.current].max_over_mean
    for figure, kept, lines in blocks:
        strategy = create(dict(line.split("=", 1) for line in lines.splitlines()))
        placed = [strategy.partition(key, partitions) for key in keys]
        assert f"{max_over_mean(placed, partitions):.2f}" == figure
        assert are_together(keys, placed)
        if "partitioner.route.by" in settings:
            assert are_together(map(strategy.fields["route.by"].read, keys), placed) == (
                "and" in kept.split()
            )
    for outcome in result.strategies.values():
        if outcome.order == "key":
            assert outcome.max_over_mean >= (result.best_grouped if outcome.groups else result.best_ordered)


def test_pins_part_keys_that_collide():
    crowded = [key for key in distinct_keys(100) if murmur2(key, 4) == 0][:4]
    result = planned(Counter(distinct_keys(20_000)) + Counter(dict.fromkeys(crowded, 5000)), 4)
    best = result.strategies[result.recommended]
    assert (result.recommended, best.settings["partitioner.pins"].count("=")) == ("pins", 3)
    assert best.max_over_mean < 1.03


@pytest.mark.parametrize(
    ("keys", "settings"),
    [
        (lambda: distinct_keys(30_000), {}),
        (lambda: random.Random(2).choices(distinct_keys(2000), k=6000), {}),
        (lambda: distinct_keys(30_000), {"partitioner": "consistent_random"}),
        (lambda: ["acme:1"] * 5000, BY_PREFIX),
    ],
)
def test_nothing_is_suggested_that_does_not_help(keys, settings):
    result = planned(keys(), 12, settings)
    assert result.recommended == result.recommended_grouped == result.current
    assert list(result.strategies) == ["java", "consistent_random", "spread", "round_robin"]


def test_a_group_with_one_key_is_not_split():
    result = planned(tenants({"acme": 0.4}, users=1), 12, BY_PREFIX)
    assert result.recommended == result.recommended_grouped == "isolate"
    assert result.best_ordered == result.best_grouped > 4


def test_settings_that_do_best_are_kept():
    keys = [f"acme:{number}" for number in range(20_000)] + distinct_keys(30_000)
    result = planned(keys, 12, SPLIT | BY_PREFIX | {"partitioner.hot.keys": "acme"})
    assert (result.recommended, result.recommended_grouped) == (result.current, "isolate")
    assert result.best_ordered <= result.strategies[result.current].max_over_mean < 1.1
