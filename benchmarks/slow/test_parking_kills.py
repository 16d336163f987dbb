"""Parking on the real broker and PostgreSQL, while members are killed and frozen."""

import collections
import contextlib

import sqlalchemy as sa

from tests.consumer import parking_member
from tests.consumer.test_parking import park, parked  # noqa: F401
from tests.support import ledger
from tests.support.broker import wait_until
from tests.support.child import ROOT, Child, python_line
from tests.support.consuming import new_topic, postgres_url  # noqa: F401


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
