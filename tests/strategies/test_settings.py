import copy
import json

import pytest

from partitioners import ConfigError, create

TOPICS = {"audit": "single", "orders": {"partitioner": "java", "partitioner.route.by": "prefix"}}


@pytest.mark.parametrize("settings", [{}, {"partitioner": None}, " ", {"partitioner.topics": TOPICS}])
def test_the_partitioner_is_required(settings):
    with pytest.raises(ConfigError, match=r"'java'.*'consistent_random'"):
        create(settings)


@pytest.mark.parametrize("settings", [" Java\r\n", {" Partitioner ": "JAVA", "acks": "all", "group.id": "g"}])
def test_case_spaces_and_other_clients_keys_do_not_matter(settings):
    assert create(settings).partition("TT0124", 15) == 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"partitioner": "jav"}, "Did you mean 'java'"),
        ({"partitioner": "round-robin"}, "Did you mean 'round_robin'"),
        ({"partitioner": 3}, "must be a name"),
        ({"partitioner_cb": len}, "partitioner=fn"),
        ({"partitioner": None, "partitioner_cb": len}, "partitioner=fn"),
        ({"partitioner.route_by": "prefix"}, "Did you mean 'partitioner.route.by'"),
        ({"partitioner_route_by": "prefix"}, "Did you mean 'partitioner.route.by'"),
        ({"partitioners.route.by": "prefix"}, "Did you mean 'partitioner.route.by'"),
        ({"partitioner": "single", "partitioner.sticky.bytes": 1}, "not used by single, but by java"),
        ({"partitioner": "sticky", "partitioner.route.by": "prefix"}, "not used by sticky"),
        ({"partitioner.separator": "|"}, "no field is 'prefix'"),
        ({"partitioner.route.by": "prefix", "partitioner.separator": ""}, "is empty"),
        ({"partitioner.route.by": "prefix", "partitioner.separator": "| "}, "hex:7c20"),
        ({"partitioner.route.by": "prefix", "partitioner.separator": 0}, "must be text"),
        ({"partitioner.partitions": 0}, "whole number from 1"),
        ({"partitioner.partitions": True}, "whole number"),
        ({"partitioner.partitions": "1,000"}, "not '1,000'"),
        ({"partitioner.partitions": 10**5000}, "enormous"),
        ({"partitioner.sticky.bytes": "16k"}, "sticky.bytes"),
        ({"partitioner.max.block.ms": -1}, "max.block.ms"),
        ({"Partitioner": "single"}, "given twice"),
        ({"partitioner.topics": "audit=single"}, "not JSON"),
        ({"partitioner.topics": '{"a": "java", "a": "single"}'}, "given twice"),
        ({"partitioner.topics": ["audit"]}, "must map"),
        ({"partitioner.topics": {"audit.*": "single"}}, "not a topic's name"),
        ({"partitioner.topics": {False: "single"}}, "not a topic's name"),
        ({"partitioner.topics": {"audit": "singel"}}, "for 'audit'.*Did you mean 'single'"),
        ({"partitioner.topics": {"audit": {"partitioner.route.by": "prefix"}}}, "for 'audit'.*required"),
        ({"partitioner.topics": {"audit": {"partitioner": "java", "acks": 1}}}, "'acks' cannot be set"),
        ({"partitioner.topics": {"a": {"partitioner": "java", "partitioner.topics": {}}}}, "nested"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        create({"partitioner": "java"} | settings)


@pytest.mark.parametrize("topics", [TOPICS, json.dumps(TOPICS)])
def test_a_topics_settings_replace_the_top_level_ones(topics):
    settings = {"partitioner": "round_robin", "partitioner.partitions": 2, "partitioner.topics": topics}
    before = copy.deepcopy(settings)
    assert create(settings, topic="orders").partition("TT0124:x", 15) == 10
    assert create(settings, topic="audit").order == "topic"
    assert set(create(settings, topic="other").partition_many([None] * 9, 15)) == {0, 1}
    assert settings == before


@pytest.mark.parametrize("pinned", [15, " 15 ", 15.0])
def test_a_pinned_count_outlasts_growth(pinned):
    java = create({"partitioner": "java", "partitioner.partitions": pinned})
    assert java.partition("TT0124", 15) == java.partition("TT0124", 64) == 10
    with pytest.raises(ConfigError, match="is 15, but the topic has only 12"):
        java.partition("TT0124", 12)


def test_a_users_text_is_escaped_in_messages():
    with pytest.raises(ConfigError) as raised:
        create("\x1b[2J" + "x" * 100_000)
    assert "\x1b" not in str(raised.value)
    assert len(str(raised.value)) < 1000
