import io
import json
from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka import Consumer, TopicPartition

from partitioners import admin
from partitioners.cli.commands import run
from partitioners.consumer import ResetIgnored, SqlStore
from tests.support.broker import free_ports, wait_until
from tests.support.consuming import new_topic  # noqa: F401


@pytest.fixture
def topic(new_topic):  # noqa: F811
    return new_topic()


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/db"


@pytest.fixture
def offsets(topic, capsys, monkeypatch):
    def command(*arguments, answer=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        where = [topic.name, "-g", topic.name, "-b", topic.servers["bootstrap.servers"]]
        status = run(["offsets", *where, *map(str, arguments)])
        return status, "".join(capsys.readouterr())

    return command


def commit(topic, *new):
    """Read the group's commit with a stock consumer, after making this one if it is given."""
    with closing(Consumer(topic.config)) as consumer:
        if new:
            consumer.commit(offsets=[TopicPartition(topic.name, 0, *new)], asynchronous=False)
        [found] = consumer.committed([TopicPartition(topic.name, 0)], 30)
    return found.offset, found.metadata


def test_it_shows_asks_and_moves_kafka_and_the_store(topic, url, offsets):
    first = int(datetime.now(UTC).timestamp()) - 100
    for number in range(4):
        topic.send("k", number, timestamp=1000 * (first + number))
    store = SqlStore(url)
    assert topic.drain(store=store) == [0, 1, 2, 3]
    shown = [{"partition": 0, "start": 0, "end": 4, "committed": 4, "stored": 4}]
    status, text = offsets("--store", url, "--to", "start", answer="n\n")
    assert (status, "will be handled again" in text, "Nothing was changed" in text) == (1, True, True)
    assert json.loads(offsets("--store", url, "--json")[1]) == shown
    time = datetime.fromtimestamp(first + 1.5, UTC).isoformat()
    for where, position in (("start", 0), ("end", 4), (3, 3), ("2200-01-01", 4), (time, 2)):
        assert offsets("--store", url, "--to", where, answer="y\n")[0] == 0
        assert (commit(topic)[0], store.checkpoints(topic.name, topic.name)[0].offset) == (position, position)
    reports = []
    assert (topic.drain(store=store, on_error=lambda error, _: reports.append(error)), reports) == (
        [2, 3],
        [],
    )


@pytest.mark.parametrize("has_store", [False, True])
def test_skipping_a_record_keeps_what_is_known_of_the_others(topic, url, offsets, has_store):
    topic.send("abcdef")
    commit(topic, 1, "kp1:1:01:0:3:dAQ==")  # 0 and 3 are finished
    how, more = ({"store": SqlStore(url)}, ["--store", url]) if has_store else ({}, [])
    if has_store:
        assert offsets(*more, "--to", 1, "--yes")[0] == 0
        with how["store"].engine.begin() as connection:
            connection.exec_driver_sql(
                f"INSERT INTO partitioners_done_v1 VALUES ('{topic.name}', '{topic.name}', 0, 3)"
            )
    assert "done already" in offsets(*more, "-p", 0, "--skip", 3, "--yes")[1]
    assert [offsets(*more, "-p", 0, "--skip", bad, "--yes")[0] for bad in (2, 5)] == [0, 0]
    assert sorted(topic.drain(**how)) == [1, 4]


@pytest.mark.parametrize("by", ["another tool", "the command, with no store"])
def test_a_reset_in_kafka_alone_is_reported_with_its_cure(topic, url, offsets, by):
    topic.send("abc")
    topic.drain(store=SqlStore(url))
    commit(topic, 1) if by == "another tool" else offsets("--to", 1, "--yes")
    reports = []
    for _ in range(2):
        assert topic.drain(store=SqlStore(url), on_error=lambda error, _: reports.append(error)) == []
    [report] = reports
    assert isinstance(report, ResetIgnored)
    cure = f"partitioners offsets {topic.name} -b HOST:PORT --group {topic.name} --partition 0 --to 1 --store"
    assert cure in str(report)


def test_a_replay_passes_dedupe_only_if_the_ids_are_forgotten(topic, url):
    topic.send("ab")
    how = {"store": SqlStore(url), "dedupe": lambda key, value, headers: value}
    topic.drain(**how)
    subject, store = (
        (topic.name, topic.name, topic.servers, "start"),
        SqlStore(url.replace(":", "+aiosqlite:", 1)),
    )
    assert "--forget-ids" in admin.move_offsets(*subject, store=store, confirm=lambda _: False).warnings[1]
    assert admin.move_offsets(*subject, store=store, forget_ids=True).is_done
    assert sorted(topic.drain(**how)) == [0, 1]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("their own state", "their own state"),
        ("kp1:1:07:1700000000:0:d", "kp1:2:07:01700000000:0:d"),
        ("kp1:1:7:0:0:d", "kp1:2:7:00:0:d"),  # the first release, which obeys no fences
    ],
)
def test_the_commits_other_fields_are_kept(topic, offsets, before, after):
    topic.send("abc")
    commit(topic, 1, before)
    assert offsets("-p", 0, "--skip", 1, "--yes")[0] == 0
    assert commit(topic) == (2, after)


def test_a_running_group_is_refused_even_if_it_starts_during_the_question(topic, url, offsets):
    topic.send("a")
    store, assigned = SqlStore(url), []
    topic.drain(store=store)

    def start(_):
        topic.start(print, store=store, on_assign=lambda *_: assigned.append(True))
        return wait_until(lambda: assigned)

    with pytest.raises(ValueError, match="is running"):
        admin.move_offsets(topic.name, topic.name, topic.servers, "start", store=store, confirm=start)
    status, text = offsets("--store", url, "--to", "start")
    assert (status, "is running" in text, store.checkpoints(topic.name, topic.name)[0].offset) == (2, True, 1)


def test_bad_input_is_explained_and_no_password_is_shown(topic, url, offsets, tmp_path):
    topic.send("a")
    (tmp_path / "empty").touch()
    [port] = free_ports(1)
    for arguments, expected in [
        (["--to", 5], "starts at 0 and ends at 1"),
        (["--to", "soon"], "give start, end"),
        (["--to", "end", "-p", 1], "no 1"),
        (["--to", "end"], "Pass --yes"),
        (["--skip", 0], "one --partition"),
        (["--skip", 0, "-p", 0], "has no position"),
        (["--to", "end", "--forget-ids"], "give the store"),
        (["--store", url], "no SQLite file"),
        (["--store", f"sqlite:///{tmp_path}/empty"], "no SqlStore has used"),
        (["--store", f"postgresql+psycopg://app:hunter2@127.0.0.1:{port}/shop"], "cannot use the store"),
        (["--store", "postgresql+psycopg://app:hunter2"], "URL must be like"),
        (["--store", "app:hunter2@127.0.0.1"], "URL must be like"),
    ]:
        status, text = offsets(*arguments)
        assert (status, expected in text, "hunter2" in text) == (2, True, False), text
    assert topic.committed() == [-1001]
