"""The tools see stored bytes, and never guess where a rule that reads objects puts them."""

import confluent_kafka
import pytest

from partitioners import ConfigError, Producer, SerializingProducer, admin, analysis
from partitioners.moves import strangers
from tests.support import registry
from tests.support.clients import deliver

OBJECTS = {"partitioner": "java", "partitioner.read": "objects"}
KEYS = [f"key-{number}" for number in range(100)]


def send(stage, settings):
    with SerializingProducer(stage.servers | settings | {"key.serializer": registry.avro()}) as producer:
        return deliver(producer, stage.topic, KEYS)


def test_a_topic_that_objects_wrote(stage):
    send(stage, OBJECTS)
    found = analysis.audit(stage.topic, stage.servers | OBJECTS)
    assert (found.fit.verdict, found.split_keys) == ("unknown", 0)
    with pytest.raises(ValueError, match="only bytes are analysed"):
        analysis.plan_topic(stage.topic, stage.servers | OBJECTS)
    growth = analysis.plan_growth(stage.topic, 8, stage.servers | OBJECTS)
    assert (growth.sampled, growth.moved) == (len(KEYS), None)
    with pytest.raises(ValueError, match=r"reads objects.*--force"):
        stage.apply(OBJECTS)
    assert stage.apply(OBJECTS, force=True).status == "stored"


def test_a_plan_survives_a_key_that_is_there_both_framed_and_plain():
    keys = [b"acme"] * 500 + [registry.serialized(registry.avro(), "acme")] * 400 + KEYS
    with analysis.KeyCounts.of(keys) as counts:
        assert sum(analysis.plan(counts, 12).strategies["java"].load) == len(keys)


def test_a_managed_topic_changes_to_objects(stage, monkeypatch):
    monkeypatch.setattr(strangers, "WATCH", 0)
    managed = {"partitioner": "managed"}
    stage.apply({"partitioner": "java"})
    before = send(stage, managed)
    with Producer(stage.servers | managed) as plain:
        plain.prepare(stage.topic)
        outcome = stage.apply(OBJECTS)
        assert (outcome.status, "SerializingProducer" in outcome.reason) == ("aborted", True)
    plan = stage.apply(OBJECTS).plan
    with Producer(stage.servers | managed) as plain, pytest.raises(ConfigError, match="SerializingProducer"):
        plain.produce(stage.topic, key="k")
    assert plan.moved is None
    assert any("cannot be tried on stored records" in warning for warning in plan.warnings)
    assert send(stage, managed) == [confluent_kafka.murmur2(key.encode(), 4) for key in KEYS] != before

    found = analysis.audit(stage.topic, stage.servers | managed)
    assert (found.fit.verdict, found.split_keys, found.current_load) == ("fits", 0, None)
    with pytest.raises(ValueError, match="only bytes are analysed"):
        analysis.plan_topic(stage.topic, stage.servers)
    with pytest.raises(ValueError, match="reads objects"):
        admin.balance(stage.topic, stage.servers)

    send(stage, {"partitioner": "java"})
    found = analysis.audit(stage.topic, stage.servers | managed)
    assert found.fit.verdict == "differs"
    assert found.split_keys > 0
