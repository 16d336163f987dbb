"""`apply`, `show` and the managed `grow`, as they are typed."""

import io
import json
import signal
import subprocess
import sys

import pytest

from partitioners.cli import commands
from partitioners.moves import strangers
from tests.admin.stage import CRC32, Stage


@pytest.fixture
def stage(broker):
    with Stage(broker) as made:
        made.fill()
        yield made


@pytest.fixture
def run(stage, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(strangers, "WATCH", 0)

    def call(command, *more, answer=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        status = commands.run([command, stage.topic, "-b", stage.broker.bootstrap, *map(str, more)])
        return status, *capsys.readouterr()

    return call


def test_a_topic_is_stored_changed_grown_and_shown(run, stage, tmp_path):
    assert f"partitioners apply {stage.topic}" in run("show")[1]
    assert "roll the producers" in run("apply", "-Xpartitioner=consistent_random", answer="y\n")[1]
    file = tmp_path / "producer.properties"
    file.write_text("partitioner=managed\npartitioner.lease.ms=5000\n")
    change = ("apply", "-F", file, "-Xpartitioner=java")
    assert run(*change)[0] == 2
    status, out, _ = run(*change, answer="n\n")
    assert (status, "of traffic would move" in out, len(stage.log())) == (1, True, 1)
    status, out, err = run(*change, "--yes", "--json")
    assert (status, json.loads(out)["status"], "Proposing" in err) == (0, "cut", True)
    assert "has 4 partitions already" in run("grow", "--to", 4)[2]
    assert json.loads(run("grow", "--to", 7, "-F", file, "--yes", "--json")[1])["grown"]
    assert "java over 7 partitions, since cut 4" in run("show")[1]
    history = json.loads(run("show", "--json")[1])["history"]
    assert [(e["status"], e["by"]) for e in history] == [
        ("stored", "apply"),
        ("cut", "apply"),
        ("cut", "grow"),
    ]


def test_refusals_name_a_cure_that_works(run, stage, capsys):
    assert "no stored rule yet" in run("apply", "-Xpartitioner.pins=k=1")[2]
    stage.apply(CRC32)
    assert "has: -X partitioner=consistent_random" in run("apply", "-Xpartitioner.pins=k=1")[2]
    assert f"apply {stage.topic} -n 3" in run("grow", "--to", 3)[2]
    too_long = stage.broker.create_topic(1, stage.topic.ljust(240, "x"))
    for topic, cause in (too_long, "up to 239"), (f"{stage.topic}.placement", "is the placement topic"):
        assert commands.run(["apply", topic, "-b", stage.broker.bootstrap, "-Xpartitioner=java", "-y"]) == 2
        out, err = capsys.readouterr()
        assert (out, cause in err) == ("", True)


def test_an_aborted_growth_says_what_remains_in_lines_that_a_pipe_gets_whole(run, stage, monkeypatch):
    monkeypatch.delenv("COLUMNS")
    stage.apply(CRC32)
    stage.lease("pod-7", 60_000)
    last = run("grow", "--to", 6, "--yes", "--timeout", 1)[1].splitlines()[-1]
    assert last.startswith("Aborted")
    assert "the producer 'pod-7'" in last
    assert "partitions that were added remain" in last
    assert " \n" not in run("show")[1]


def test_an_abort_has_status_1_and_stored_text_stays_text(run, stage):
    stage.apply(CRC32)
    stage.lease("\x1b[2J[bold]", 60_000)
    status, out, err = run("apply", "-Xpartitioner=java", "--yes", "--timeout", 1)
    assert (status, "Aborted" in out) == (1, True)
    stage.write(0, kind="propose", base=0, rule={"settings": 3}, by="\x1b[1m", timeout_ms=60_000, token="t")
    shown = run("show")[1]
    assert r"\x1b[2J[bold]" in shown
    assert "not ready" in shown
    assert "\x1b" not in out + err + shown


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_aborts_the_change(stage, ending, status):
    stage.apply(CRC32)
    stage.lease("pod-7", 120_000)
    line = [sys.executable, "-m", "partitioners", "apply", stage.topic, "-b", stage.broker.bootstrap]
    with subprocess.Popen(
        [*line, "-Xpartitioner=java", "-y"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    ) as tool:
        assert any("to be ready" in said for said in tool.stderr)
        tool.send_signal(ending)
        assert "interrupted, and is aborted" in tool.stderr.read()
    assert tool.returncode == status
    assert [entry["kind"] for entry in stage.log()] == ["cut", "propose", "abort"]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--timeout", "0"], "not in the range"),
        (["--timeout", "nan"], "from 1 to 3600"),
        (["-Xpartitioner=jav"], "Did you mean 'java'"),
    ],
)
def test_bad_input_is_refused_before_connecting(capsys, more, message):
    assert commands.run(["apply", "orders", *more]) == 2
    assert message in capsys.readouterr().err
