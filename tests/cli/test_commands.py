import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from partitioners import Producer
from partitioners.cli import commands
from tests.support.credentials import PASSWORD, USER

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.chdir(ROOT)

    def call(line, *more):
        status = commands.run([*shlex.split(line), *map(str, more)])
        return status, *capsys.readouterr()

    return call


@pytest.mark.parametrize("name", commands.partitioners.commands)
def test_help_has_an_example_and_the_shared_options(run, name):
    status, out, _ = run(f"{name} --help")
    assert status == 0
    assert all(text in out for text in (f"  partitioners {name} ", "--json", "-X", "-F"))


def test_which(run):
    found = json.loads(run("which kafka -n 100 --json -X partitioner=round_robin")[1])["kafka"]
    expected = {"java": 80, "consistent_random": 99, "fnv1a": 45, "kafkajs_legacy": 35, "round_robin": None}
    assert expected.items() <= found.items()
    found = json.loads(
        run("which TT0124:x -n 15 --json -X partitioner=java -X partitioner.route.by=prefix")[1]
    )
    assert found["TT0124:x"]["yours"] == 10 != found["TT0124:x"]["java"]
    assert re.search(r"^java +80 ", run("which kafka -n 100")[1], re.MULTILINE)


@pytest.mark.parametrize(
    ("key_type", "key", "expected"),
    [("string", "1234", 0), ("INT32", "1234", 9), ("int64", "1234", 10), ("hex", "0x000004d2", 9)],
)
def test_which_key_types(run, key_type, key, expected):
    assert json.loads(run(f"which {key} -n 12 --json --key-type {key_type}")[1])[key]["java"] == expected


def test_the_manuals_plan_is_real(run):
    page = (ROOT / "docs/plan.md").read_text()
    command, *shown = re.search(r"\$ partitioners (plan.*?)```", page, re.DOTALL)[1].splitlines()
    assert [line.rstrip() for line in run(command)[1].splitlines()] == shown


def test_plan_from_a_pipe():
    line = [sys.executable, "-m", "partitioners", "plan", "-n", "15", "--json"]
    result = json.loads(subprocess.check_output(line, input=b"TT0124\r\nTT0124\r\n"))
    assert (result["records"], result["distinct_keys"], result["strategies"]["java"]["max_over_mean"]) == (
        2,
        1,
        15,
    )


def test_keys_cannot_act_as_markup_or_escapes(run, tmp_path):
    (tmp_path / "keys").write_text("[red]x[/bold] :smile:\n\x1b[2J\n\u202eabc\n" + "long" * 99, "utf-8")
    status, out, _ = run("plan -n 3 --grow-to 4", tmp_path / "keys")
    assert status == 0
    assert all(text in out for text in ("[red]x[/bold] :smile:", "hex:1b5b324a", "hex:e280ae616263"))
    assert all(line.isprintable() and len(line) <= 80 for line in out.splitlines())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("which k", "Missing option '-n'"),
        ("which k -n 0", "not in the range"),
        ("which x -n 3 --key-type int32", "'x' is not a valid int32 key"),
        ("which k -n 3 -X partitioner=jav", "Did you mean 'java'"),
        ("which k -n 3 -X partitioner=java -X partitioner.route.by=header:h", "only keys are analysed"),
        ("which k -n 3 -X hunter2", "-X number 1 is not NAME=VALUE"),
        ("which k -n 3 -X partitoner=java", "Did you mean 'partitioner'"),
        ("which k -n 3 -F absent", "absent: No such file"),
        ("plan '\x1b[2J' -n 3", r"\x1b[2J: No such file"),
        ("plan README.md", "give the number of partitions"),
        ("plan README.md --verbatim -n 12 --grow-to 6", "count to grow to"),
        ("plan /dev/null -n 3", "no keys"),
        ("audit orders", "no broker is given"),
        ("audit orders -b 127.0.0.1:1 --since yesterday", "neither a span"),
        ("audit orders -b 127.0.0.1:1 -X no.such=1", "no.such"),
        ("wich", "No such command"),
    ],
)
def test_an_error_is_one_line(run, line, message):
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_without_the_extra():
    script = "import sys; sys.modules['duckdb'] = None; from partitioners.cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "kafka-partitioners[cli]" in done.stderr


def test_audit_over_sasl_gates_a_deployment(run, broker, tmp_path):
    topic, properties = broker.create_topic(4), tmp_path / "client.properties"
    properties.write_text(
        f"\ufeff# A Java client's file\r\n\r\nbootstrap.servers = {broker.sasl['bootstrap.servers']}\r\n"
        "security.protocol: SASL_PLAINTEXT \r\nSASL.mechanism=PLAIN\r\n"
        f'sasl.jaas.config=PlainLoginModule required \\\r\n  username="{USER}" password="{PASSWORD}";\r\n'
    )
    assert run("audit", topic, "-F", properties)[:2] == (
        0,
        f"{topic} has 4 partitions, and no records in the range read.\n",
    )
    with Producer({"bootstrap.servers": broker.bootstrap, "partitioner": "java"}) as producer:
        for partition in (0, 1):
            producer.produce(topic, key=b"\x1b[2J", partition=partition)
    status, out, _ = run("audit", topic, "-F", properties)
    assert (status, "hex:1b5b324a" in out, "\x1b" in out) == (1, True, False)
    result = json.loads(run("audit --json --since 1h", topic, "-F", properties)[1])
    assert (result["records"], result["split_keys"]) == (2, 1)
    assert json.loads(run("plan --json --topic", topic, "-b", broker.bootstrap)[1])["partitions"] == 4

    status, _, err = run("audit", topic, "-F", properties, "-X", f"sasl.password={PASSWORD}-mistyped")
    assert (status, "Authentication failed" in err, PASSWORD in err) == (2, True, False)


STABLE = "-X partitioner=stable -X partitioner.base=4"


def size_of(broker, topic):
    return len(broker.admin.list_topics(topic, timeout=10).topics[topic].partitions)


def test_grow_shows_what_moves_and_asks(run, broker, monkeypatch):
    topic = broker.create_topic(4)
    with Producer({"bootstrap.servers": broker.bootstrap, "partitioner": "java"}) as producer:
        for number in range(3000):
            producer.produce(topic, key=str(number))
    line = f"grow {topic} --to 6 -b {broker.bootstrap} {STABLE}"
    assert "placed by java, not by these settings" in run(line, "--yes", "-X", "partitioner.base=3")[2]
    for answer, expected in [("", 2), ("n\n", 1)]:
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        status, out, _ = run(line)
        assert (status, size_of(broker, topic)) == (expected, 4)
        assert "Any writer that uses java" in out
    monkeypatch.setattr(sys, "stdin", io.StringIO(" Yes\n"))
    result = json.loads(run(line, "--json")[1])
    assert (result["grown"], result["recorded"], result["disagreeing"]) == (True, True, ["java"])
    assert result["moved"]["keys"] == pytest.approx(1 / 3, abs=0.03)
    broker.wait_for_size(topic, 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            "--to 6 -X partitioner=weighted -X partitioner.weights=1,1,1,1",
            "cannot serve 6 partitions.*Safe ways",
        ),
        (f"--to 4 {STABLE}", "has 4 partitions already"),
        ("--to 8", "'partitioner' is required"),
        ("--to 8 -X partitioner=managed", "no rule can be read.*partitioners apply"),
    ],
)
def test_grow_refuses_what_cannot_be_done_even_if_forced(run, broker, options, message):
    topic = broker.create_topic(4)
    status, _, err = run(f"grow {topic} -b {broker.bootstrap} --yes --force {options}")
    assert (status, size_of(broker, topic)) == (2, 4)
    assert re.search(message, err)


@pytest.mark.parametrize(
    ("partitioner", "consent"), [("java", ["--yes", "--force"]), ("tests.cli.test_commands:by_length", [])]
)
def test_a_growth_that_moves_keys_between_old_partitions_needs_consent(
    run, broker, monkeypatch, partitioner, consent
):
    topic = broker.create_topic(4)
    line = f"grow {topic} -b {broker.bootstrap} --to 6 -X partitioner={partitioner}"
    status, _, err = run(line, "--yes")
    assert (status, size_of(broker, topic)) == (2, 4)
    assert re.search("between the old ones.*partitioners apply.*--force.*such as 8.*base=4", err)
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    status, out, _ = run(line, *consent)
    assert status == 0
    assert all(text in out for text in ("hand a key over", "restarts", "other clients", "partitioners apply"))
    broker.wait_for_size(topic, 6)


def by_length(key, partitions):
    return len(key) % partitions


def test_grow_needs_force_for_a_compacted_topic(run, broker):
    topic = broker.create_topic(4, config={"cleanup.policy": "compact"})
    line = f"grow {topic} --to 8 -b {broker.bootstrap} --yes -X partitioner=java"
    assert "outlive its tombstone" in run(line)[2]
    assert run(line, "--force")[1].endswith("now has 8 partitions.\n")
