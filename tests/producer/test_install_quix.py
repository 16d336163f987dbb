"""`install` under the real Quix Streams, which needs a confluent-kafka of its own."""

import json
import re
import subprocess
import uuid
import zlib
from pathlib import Path

import confluent_kafka
import pytest

from partitioners import Producer, admin
from tests.support.clients import partitions_by_key, read_all
from tests.support.environments import python_with
from tests.support.recorded import java_placement

pytestmark = pytest.mark.slow

APP = Path(__file__).parents[1] / "support" / "quix_app.py"
USERS = [key for key in java_placement(12) if key.isalnum()][:20]
MURMUR2 = {user: {java_placement(12)[user]} for user in USERS}
CRC = {user: {zlib.crc32(user) % 12} for user in USERS}


@pytest.fixture(scope="module")
def python():
    return python_with("quixstreams")


def test_pip_chooses_a_current_quix_streams_beside_us(python):
    ask = "import importlib.metadata as m; print(m.version('quixstreams'))"
    major, minor = subprocess.check_output([python, "-c", ask], text=True).split(".")[:2]
    assert (int(major), int(minor)) >= (3, 28)


@pytest.mark.parametrize(
    ("guarantee", "rule"), [("at-least-once", "consistent"), ("exactly-once", "managed")]
)
def test_a_named_topic_moves_and_the_state_stays(python, broker, tmp_path, guarantee, rule):
    name, connection = f"quix-{uuid.uuid4().hex[:8]}", {"bootstrap.servers": broker.bootstrap}
    for topic in ("visits", "named", "other"):
        broker.create_topic(12, f"{name}.{topic}")

    def visit(number, settings):
        """Return where each user's visit went. The state is new each time, so it comes from the changelog."""
        with Producer(connection | {"partitioner": "round_robin"}) as producer:
            for user in USERS:
                producer.produce(f"{name}.visits", json.dumps({"user": user.decode()}), b"page")
        job = {"bootstrap": broker.bootstrap, "name": name, "guarantee": guarantee, "settings": settings}
        job |= {"state_dir": str(tmp_path / str(number)), "records": len(USERS)}
        subprocess.run([python, APP, json.dumps(job)], check=True, timeout=200)
        written = [read_all(broker.bootstrap, f"{name}.{topic}") for topic in ("named", "other")]
        assert [len(records) for records in written] == [number * len(USERS)] * 2
        return [
            partitions_by_key(record for record in records if json.loads(record.value())["number"] == number)
            for records in written
        ]

    assert visit(1, None) == [MURMUR2, MURMUR2]
    if rule == "managed":
        stored = admin.apply(f"{name}.named", connection | {"partitioner": "consistent"}, force=True)
        assert stored.status == "stored"
    assert visit(2, {"partitioner.topics": {r"^quix-\w+\.named$": rule}}) == [CRC, MURMUR2]
    assert CRC != MURMUR2
    own = {topic.partition("__")[0]: topic for topic in broker.topics() if f"__{name}--" in topic}
    homes = {key: {confluent_kafka.murmur2(key, 12)} for key in (b'"%s"' % user for user in USERS)}
    assert partitions_by_key(read_all(broker.bootstrap, own["repartition"])) == homes
    changes = partitions_by_key(read_all(broker.bootstrap, own["changelog"]))
    assert {key.partition(b"|")[0]: home for key, home in changes.items()} == homes


def test_the_manuals_example_runs(python, broker, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "frameworks.md").read_text()
    [example] = re.findall(r"^```python quix\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    topic = broker.create_topic(12)
    example = example.replace("localhost:9092", broker.bootstrap).replace('"orders"', f'"{topic}"')
    subprocess.run([python, "-c", example], cwd=tmp_path, check=True, timeout=200)
    assert partitions_by_key(read_all(broker.bootstrap, topic)) == {b"order-7": {zlib.crc32(b"order-7") % 12}}
