"""The stock client and Java write these topics, so the expected verdicts do not come from our own rules."""

import json

import confluent_kafka
import pytest

from partitioners import Producer, admin
from partitioners.analysis import audit
from partitioners.cli.commands import run
from tests.support.clients import deliver
from tests.support.traffic import distinct_keys

KEYS = distinct_keys(200)
BY_TENANT = {"partitioner": "java", "partitioner.route.by": "header:tenant"}


def stock(broker, topic, keys=KEYS, partitioner="consistent_random"):
    with confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap, "partitioner": partitioner}) as p:
        deliver(p, topic, keys, value=b"v")
    return topic


def audited(broker, topic, settings):
    settings = {"partitioner": settings} if isinstance(settings, str) else settings
    return audit(topic, {"bootstrap.servers": broker.bootstrap, **settings})


def test_the_exit_status_stops_settings_that_would_move_keys(broker, capsys):
    topic = stock(broker, broker.create_topic(12))
    line = ["audit", topic, "-b", broker.bootstrap]
    assert run(line) == run([*line, "-X", "partitioner=consistent_random"]) == 0
    assert "All 200 records are where these settings put them" in capsys.readouterr().out
    assert run([*line, "-X", "partitioner=java"]) == 1
    assert "Your settings did not write this topic" in capsys.readouterr().out
    assert (
        run([*line, "-X", f'partitioner.topics={{"{topic}": "consistent"}}', "-X", "partitioner=java"]) == 0
    )
    capsys.readouterr()
    assert run([*line, "-X", "partitioner=java", "--json"]) == 1
    moved = sum(confluent_kafka.murmur2(key, 12) != confluent_kafka.consistent(key, 12) for key in KEYS)
    fit = json.loads(capsys.readouterr().out)["fit"]
    assert (fit["verdict"], fit["checked"], fit["misplaced"]) == ("differs", 200, moved)


def test_each_kind_of_settings(broker):
    topic = stock(broker, broker.create_topic(12), partitioner="murmur2_random")
    elsewhere = (confluent_kafka.murmur2(KEYS[0], 12) + 1) % 12
    verdicts = [
        ("murmur2", "fits"),
        ({"partitioner": "java", "partitioner.pins": f"hex:{KEYS[0].hex()}={elsewhere}"}, "differs"),
        ({"partitioner": "stable", "partitioner.base": 24}, "differs"),
        (BY_TENANT, "differs"),
        ("single", "differs"),
        ("round_robin", "differs"),
        ({"partitioner": "hot_key", "partitioner.hot.mode": "spread"}, "unknown"),
    ]
    assert [(each, audited(broker, topic, each).fit.verdict) for each, _ in verdicts] == verdicts


def test_an_earlier_count_fits_only_beside_todays(broker):
    topic = broker.create_topic(6)
    assert audited(broker, topic, "java").passes
    stock(broker, topic, KEYS[:100], "murmur2_random")
    broker.grow_topic(topic, 8)
    result = audited(broker, topic, "java")
    assert (result.passes, "partitioner.partitions=6" in result.fit.reason) == (False, True)
    assert audited(broker, topic, {"partitioner": "java", "partitioner.partitions": 6}).passes
    stock(broker, topic, KEYS[100:], "murmur2_random")
    assert [audited(broker, topic, name).passes for name in ("java", "sarama")] == [True, False]


def test_a_gate_never_passes_for_lack_of_a_check(broker):
    line = ["audit", stock(broker, broker.create_topic(12)), "-b", broker.bootstrap]
    quiet = [*line, "--since", "2999-01-01"]
    assert [run([*quiet, "-X", f"partitioner={name}"]) for name in ("consistent", "java")] == [0, 1]
    assert run([*line, "-X", "partitioner=java", "-X", "partitioner.read=objects"]) == 3


def test_the_settings_of_a_java_producer_and_of_install(broker, tmp_path):
    topic, file = stock(broker, broker.create_topic(12)), tmp_path / "producer.properties"
    for entry, name, status in [("^topic", "consistent", 0), ("^topic", "java", 1), ("other", "java", 2)]:
        file.write_text(
            f"bootstrap.servers={broker.bootstrap}\npartitioner.class=partitioners.SettingsPartitioner\n"
            "key.serializer=org.apache.kafka.common.serialization.StringSerializer\n"
            f"partitioner.topics={json.dumps({entry: name})}\n"
        )
        assert run(["audit", topic, "-F", str(file)]) == status


@pytest.mark.parametrize("key", [b"order", None])
def test_settings_that_read_a_header(broker, key):
    topic = broker.create_topic(12)
    with confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap}) as producer:
        for tenant in KEYS:
            partition = confluent_kafka.murmur2(tenant, 12)
            producer.produce(topic, b"v", key, partition, headers={"tenant": tenant})
    result = audited(broker, topic, BY_TENANT)
    assert (result.passes, result.fit.checked, result.moved_keys) == (True, 200, int(bool(key)))
    assert not audited(broker, topic, BY_TENANT | {"partitioner": "sarama"}).passes


def test_a_managed_topic(broker):
    topic = stock(broker, broker.create_topic(12), KEYS[:100])
    connection = {"bootstrap.servers": broker.bootstrap}
    admin.apply(topic, connection | {"partitioner": "consistent_random"})
    with Producer(connection | {"partitioner": "managed"}) as producer:
        deliver(producer, topic, KEYS[:100], value=b"v")
    names = ("managed", "consistent_random", "java")
    assert [audited(broker, topic, name).fit.verdict for name in names] == ["fits", "fits", "differs"]
    stock(broker, topic, KEYS[100:], "murmur2_random")
    result = audited(broker, topic, "managed")
    assert (result.split_keys, result.fit.verdict, result.passes) == (0, "differs", False)


def test_the_entry_of_a_matching_pattern_is_what_is_checked(broker):
    line = ["audit", stock(broker, broker.create_topic(12)), "-b", broker.bootstrap, "-X", "partitioner=java"]
    assert run([*line, "-X", 'partitioner.topics={"^topic-": "consistent"}']) == 0
    assert run([*line, "-X", 'partitioner.topics={"^other-": "consistent"}']) == 1
