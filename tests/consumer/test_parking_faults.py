"""Parking on the real broker, while keys move and handlers hang."""

import threading

from partitioners import Producer, admin
from partitioners.moves import strangers
from tests.consumer.test_parking import QUICK, Handler, park, parked  # noqa: F401
from tests.support.broker import wait_until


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
