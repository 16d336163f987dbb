"""Parking on the real broker, while members die and keys move."""

import collections
import contextlib
import threading

import sqlalchemy as sa

from partitioners import Producer, admin
from partitioners.moves import strangers
from tests.consumer import parking_member
from tests.consumer.test_parking import QUICK, Handler, park, parked  # noqa: F401
from tests.support import ledger
from tests.support.broker import wait_until
from tests.support.child import ROOT, Child, python_line


def test_a_parked_key_that_moves_to_another_member_stays_in_order(new_topic, park, monkeypatch):  # noqa: F811
    monkeypatch.setattr(strangers, "WATCH", 0)
    topic, handler, owned = new_topic(2), Handler(0), {}
    rule = topic.servers | {"partitioner": "java"}
    admin.apply(topic.name, rule | {"partitioner.pins": "a=0; b=1"})
    hook = {"on_assign": lambda member, given: owned.update({member: [each.partition for each in given]})}
    members = [topic.start(handler, park=park, **QUICK, **hook) for _ in range(2)]
    wait_until(lambda: sorted(owned.values()) == [[0], [1]], 60)
    with Producer(topic.servers | {"partitioner": "managed"}) as producer:
        for number in range(30):
            if number in (10, 20):
                producer.flush()
                pins = {"partitioner.pins": f"a={int(number == 10)}; b=1"}
                assert admin.apply(topic.name, rule | pins).status == "cut"
            producer.produce(topic.name, str(number), "a")
        producer.produce(topic.name, "30", "b")
    wait_until(lambda: topic.committed() == [20, 11], 60)
    assert handler.seen == {b"b": [30]}
    assert parked(topic, park) == [(b"a", 20, "failing"), (b"a", 10, "behind")]
    handler.bad.clear()
    wait_until(lambda: handler.count >= 31, 60)
    for member in members:
        member.finish()
    assert handler.seen[b"a"] == list(range(30))


def test_a_thread_that_timed_out_holds_its_key_until_it_ends(new_topic, park):  # noqa: F811
    topic, may_end, calls, errors = new_topic(), threading.Event(), [], []
    topic.send("aab")

    def handle(message):
        calls.append(int(message.value()))
        if message.value() == b"0" and not may_end.is_set():
            may_end.wait()
            raise ValueError

    how = {"handler_timeout": 0.05, "on_error": lambda error, _: errors.append(error)}
    consumer = topic.start(handle, park=park, **QUICK, **how)
    wait_until(lambda: errors and 2 in calls)
    assert (parked(topic, park), sorted(calls)) == ([], [0, 2])
    may_end.set()
    wait_until(lambda: 1 in calls)
    consumer.finish()
    assert calls[2:] == [0, 1]


def test_kills_and_a_zombie_leave_each_record_once_and_in_order(new_topic, park, postgres_url, tmp_path):  # noqa: F811
    topic, engine = new_topic(3), sa.create_engine(postgres_url)
    ledger.create(engine)
    keys = [["a", "b", "a", f"k{n % 50}"][n % 4] for n in range(2400)]
    line = python_line(parking_member, topic.config, topic.name, park, postgres_url, str(tmp_path))

    def effects(key):
        return sum(each == key for each, _ in ledger.read(engine, topic.name))

    def records_parked():
        with contextlib.suppress(ValueError):  # until a member has started
            return sum(records for _, records, _ in parked(topic, park))
        return 0

    with contextlib.ExitStack() as stack:
        stack.callback(engine.dispose)

        def start():
            return stack.enter_context(Child(line, cwd=ROOT))

        for key in "ab":
            (tmp_path / key).touch()
        first = start()
        topic.send(keys[:1200])
        wait_until(records_parked, 60)
        first.kill()  # while it parks
        second = start()
        topic.send(keys[1200:2000], first=1200)
        wait_until(lambda: records_parked() == 1500, 60)
        (tmp_path / "a").unlink()
        wait_until(lambda: effects("a") > 20, 60)
        second.kill()  # while it replays
        third, before = start(), effects("a")
        wait_until(lambda: effects("a") > before + 20, 60)
        third.pause()
        start()
        (tmp_path / "b").unlink()
        wait_until(lambda: effects("b") > 20, 90)
        third.resume()
        topic.send(keys[2000:], first=2000)
        wait_until(lambda: sum(topic.committed()) == len(keys) and not parked(topic, park), 120)
        third.check_alive()
        expected, found = collections.defaultdict(list), collections.defaultdict(list)
        for number, key in enumerate(keys):
            expected[key].append(number)
        for key, number in ledger.read(engine, topic.name):
            found[key].append(number)
    assert found == expected
