"""The Java module beside the Python package."""

import contextlib
import json
import os
import random
import re
import secrets
import shutil
import subprocess
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from partitioners import ConfigError, SerializingProducer, create
from tests.support import cases, java

pytestmark = pytest.mark.usefixtures("jdk")

PAGE = (java.ROOT / "docs/java.md").read_text()
KEYED = [(key, value) for key, value in cases.RECORDS if key]
OURS = {"partitioner.class": "partitioners.SettingsPartitioner"}
# One request at a time: a partition that is still starting cannot then refuse only the first batch.
CAREFUL = {"max.in.flight.requests.per.connection": 1}


@pytest.fixture
def fresh():
    """Random numbers that no earlier run has seen."""
    seed = os.environ.get("JAVA_SEED") or secrets.token_hex(8)
    print(f"To repeat: JAVA_SEED={seed}")
    return random.Random(seed)


def random_records(chance, count):
    def key():
        start = chance.choice(["BJ:", "SH:", "北京:", "BJ::", ":", "", ""]).encode()
        rest = chance.choice([chance.randbytes(chance.randint(1, 40)), str(chance.getrandbits(60)).encode()])
        return chance.choice([start + rest] * 9 + [b"acme", b"globex"])

    def value():
        user = chance.choice([chance.getrandbits(70), chance.random(), chr(chance.randrange(0x110000)), None])
        return json.dumps({"user": user, "region": chance.choice(["BJ", "SH", "XX"])}).encode()

    return [(key(), value()) for _ in range(count)]


def in_java(jobs):
    """Each job is (settings, topic, count, records)."""
    listed = [dict(zip(("settings", "topic", "count", "records"), job, strict=True)) for job in jobs]
    return json.loads(java.run("RunJobs", stdin=json.dumps(listed, default=bytes.hex)))


def sent_by_python(settings, topic, records):
    partitions = [None] * len(records)
    with SerializingProducer(settings) as producer:
        for at, (key, value) in enumerate(records):

            def note(error, message, at=at):
                partitions[at] = error or message.partition()

            with contextlib.suppress(ValueError):
                producer.produce(topic, key=key, value=value, on_delivery=note)
    return partitions


def placed_by_python(settings, topic, count, records):
    def place(key, value):
        try:
            return partitioner.partition(cases.key_object(key), count, value=value)
        except ValueError:
            return None

    try:
        partitioner = create(settings, topic=topic)
        partitioner.check_count(count)
    except ConfigError:
        return None
    return [place(key, value) for key, value in records]


def test_the_real_producers_agree_on_fresh_keys(broker, fresh):
    served = [
        case for case in cases.GOOD if "topic" not in case and isinstance(case["placed"].get("12"), str)
    ]
    topic, records = broker.create_topic(12), random_records(fresh, 300)
    connection = {"bootstrap.servers": broker.bootstrap, **CAREFUL}
    patient = {"partitioner.max.block.ms": 30_000}  # one case would wait for only 5 ms
    chosen = {case["name"]: connection | fresh.choice(case["settings"]) | patient for case in served}
    by_pattern = {"^topic-": {"partitioner": "stable", "partitioner.base": 5}}
    chosen["a pattern"] = connection | {"partitioner": "single", "partitioner.topics": json.dumps(by_pattern)}

    jobs = [(settings, topic, 12, records) for settings in [connection, *(s | OURS for s in chosen.values())]]
    kafkas_own, *theirs = in_java(jobs)
    with ThreadPoolExecutor(len(chosen)) as threads:  # each spends most of its time connecting
        sent = threads.map(lambda settings: sent_by_python(settings, topic, records), chosen.values())
    ours = dict(zip(chosen, sent, strict=True))
    assert dict(zip(chosen, theirs, strict=True)) == ours
    assert len(set(ours["a pattern"])) == 12
    assert ours["java"] == kafkas_own != ours["a pattern"]


def block(language):
    return re.search(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[1]


def test_the_page_builds_a_jar_that_places_keys_as_python_does(broker, tmp_path):
    """The build also runs the module's own tests, and so Java's side of the shared cases."""
    shutil.copytree(java.ROOT / "java", tmp_path / "java", ignore=shutil.ignore_patterns("target"))
    shutil.copytree(java.ROOT / "tests/fixtures", tmp_path / "tests/fixtures")
    built = subprocess.run(block("sh"), shell=True, cwd=tmp_path, capture_output=True, text=True, timeout=280)
    assert built.returncode == 0, built.stdout + built.stderr

    version = tomllib.loads((java.ROOT / "pyproject.toml").read_text())["project"]["version"]
    jar = f"java/target/kafka-partitioners-{version}.jar"
    assert jar in PAGE
    assert f"<version>{version}</version>" in block("xml")
    with zipfile.ZipFile(tmp_path / jar) as archive:
        assert archive.read("partitioners/SettingsPartitioner.class")[7] == 55  # Java 11

    topic = broker.create_topic(16)
    text = block("properties").replace("localhost:9092", broker.bootstrap)
    (tmp_path / "producer.properties").write_text(text)
    (tmp_path / "Send.java").write_text(block("java").replace('"orders"', f'"{topic}"'))
    only_kafka = [
        each for each in java.classpath().split(":") if re.search("/(kafka-clients|slf4j-api)/", each)
    ]
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", ":".join([jar, *only_kafka]), "Send.java"]
    printed = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True, timeout=120).stdout
    settings = dict(
        line.split("=", 1) for line in text.splitlines() if not line.startswith("partitioner.class")
    )
    assert (
        int(printed)
        == create(settings).partition("SH:order-7", 16)
        != create("java").partition("SH:order-7", 16)
    )


@pytest.mark.slow
def test_both_read_mistyped_settings_alike(fresh):
    def mistyped(text):
        for _ in range(fresh.randint(1, 2)):
            at = fresh.randint(0, len(text))
            typed = fresh.choice(
                [*" \t\n\x1c\x85\xa0\ufeff\u2013\uff1b,;=*%-+.:[]{}()'\"\\^$|?019eE", "", "", "hex:"]
            )
            text = text[:at] + typed + text[at + fresh.randint(0, 1) :]
        return text

    good = [(s, case.get("topic", "orders")) for case in cases.GOOD for s in case["settings"]]
    good += [(case["settings"], "orders") for case in cases.BAD if case["settings"]]
    jobs = []
    for _ in range(10_000):
        settings, topic = fresh.choice(good)
        name = fresh.choice(list(settings)[-2:])
        text = settings[name] if isinstance(settings[name], str) else json.dumps(settings[name])
        if name.startswith("partitioner."):
            records = [(key, value and mistyped(value.decode("latin-1")).encode()) for key, value in KEYED]
            jobs.append((settings | {name: mistyped(text)}, topic, 12, records))
    theirs = in_java(jobs)
    for job, placed in zip(jobs, theirs, strict=True):
        assert placed == placed_by_python(*job), job[0]
    assert sum(placed is not None for placed in theirs) > 500
