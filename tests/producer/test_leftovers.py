"""No record is stranded in silence: at exit, on a drop, on a failure, or at a close with a limit."""

import subprocess
import sys
import textwrap
import threading
from collections import Counter

import pytest
from confluent_kafka import KafkaError

from partitioners.producer import leftovers
from tests.support.broker import wait_until
from tests.support.clients import PRODUCE_API, read_all

ENDINGS = {
    "exits": "producer = send()",
    "raises": "producer = send(); sys.excepthook = lambda *_: None; 1 / 0",
    "drops it": "send()",
    "drops it in a cycle": "p = send(); p.me = p; del p; gc.collect(); wait(); os._exit(0)",
    "has a subclass with a __del__": (
        "partitioners.Producer = type('Own', (partitioners.Producer,), {'__del__': lambda _: None}); send()"
    ),
    "is a child process": "child = multiprocessing.Process(target=send); child.start(); child.join()",
}


def run(cluster, ending, kind="partitioners.Producer", more="{'partitioner': 'java'}", before=""):
    script = f"""
        import gc, multiprocessing, os, sys, time, confluent_kafka, partitioners
        from partitioners.producer import leftovers
        def wait():
            while leftovers._dropped:
                time.sleep(0.01)
        def send():
            settings = {{"bootstrap.servers": {cluster.bootstrap_servers!r}, "linger.ms": 300}}
            producer = {kind}(settings | {more})
            for number in range(100):
                producer.produce("orders", str(number), "k")
            return producer
        {before}
        {ending}
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == ("1 / 0" in ending), done.stderr
    return done.stderr


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_script_that_never_flushes_loses_nothing(cluster, ending):
    assert "undelivered" not in run(cluster, ENDINGS[ending])
    assert [int(record.value()) for record in read_all(cluster.bootstrap_servers, "orders")] == list(
        range(100)
    )


def test_the_stock_producer_loses_them(cluster):
    run(cluster, ENDINGS["exits"], "confluent_kafka.Producer", "{}")
    assert read_all(cluster.bootstrap_servers, "orders") == []


@pytest.mark.parametrize("ending", ["exits", "drops it"])
def test_in_an_outage_it_exits_and_says_what_is_left(cluster, ending):
    cluster.fail_requests(PRODUCE_API, *[KafkaError.NOT_ENOUGH_REPLICAS] * 100)
    assert "100 record(s) undelivered" in run(cluster, ENDINGS[ending], before="leftovers.PATIENCE = 0.5")


def test_failures_that_no_callback_will_see_are_logged_together_with_no_poll(connect, cluster, caplog):
    producer = connect({"message.timeout.ms": 500})
    producer.prepare("orders")
    cluster.go_down()
    for _ in range(1000):
        producer.produce("orders", key="k")
    producer.produce("orders", key="k", on_delivery=lambda *_: None)
    wait_until(lambda: "no callback will hear" in caplog.text)
    producer.close()
    lines = [record for record in caplog.records if "no callback will hear" in record.msg]
    assert (sum(line.args[0] for line in lines), len(lines) <= 2) == (1000, True)
    assert "'orders'" in lines[0].getMessage()
    assert "timed out" in lines[0].getMessage()


@pytest.mark.parametrize(
    "settings", [{}, {"delivery.report.only.error": True}, {"transactional.id": "t"}], ids=str
)
def test_close_with_a_limit_fails_the_rest_through_the_callbacks(connect, cluster, settings, caplog):
    reports = []
    producer = connect(
        settings | {"on_delivery": lambda e, m: reports.append((e, m, threading.current_thread()))}
    )
    producer.prepare("orders")
    if "transactional.id" in settings:
        producer.init_transactions()
        producer.begin_transaction()
    cluster.go_down()
    for number in range(50):
        producer.produce("orders", str(number), "k")
    assert producer.close(timeout=0.2) == 50  # without the limit this would outlast the test's own
    assert [(error.code(), int(message.value()), thread) for error, message, thread in reports] == [
        (KafkaError._PURGE_QUEUE, number, threading.current_thread()) for number in range(50)
    ]
    assert (len(producer), producer.close(1), "gave up on 50" in caplog.text) == (0, 0, True)
    cluster.come_up()


def test_close_with_a_limit_delivers_when_it_can(connect):
    producer, reports = connect({"linger.ms": 60_000}), []
    producer.produce("orders", on_delivery=lambda error, _: reports.append(error))
    assert (producer.close(timeout=60), reports) == (0, [None])


def test_a_callback_that_sends_again_neither_keeps_it_open_nor_hides_the_others(connect, cluster, caplog):
    producer, reports = connect(), []
    producer.prepare("orders")
    cluster.go_down()

    def again(error, message):
        reports.append(error)
        producer.produce("orders", on_delivery=again)

    for _ in range(3):
        producer.produce("orders", on_delivery=again)
    assert (producer.close(0), len(reports), caplog.text.count("a callback raised")) == (3, 3, 3)


def test_a_limit_ends_other_threads_waits_too(connect, cluster):
    producer = connect()
    producer.prepare("orders")
    cluster.go_down()
    producer.produce("orders")
    users = producer._Producer__users
    waiters = [threading.Thread(target=call) for call in (producer.list_topics, producer.close)]
    for count, thread in enumerate(waiters, 1):
        thread.start()
        wait_until(lambda count=count: users.count >= count)
    producer.close(timeout=0.1)
    waiters[1].join()
    cluster.come_up()
    waiters[0].join()
    assert len(producer) == 0


@pytest.mark.parametrize("call", ["produce", "produce_batch"])
def test_a_refused_record_takes_no_turn(connect, cluster, call):
    cluster.create_topic("four", 4)
    producer = connect({"partitioner": "round_robin", "queue.buffering.max.messages": 1})
    for _ in range(40):
        if call == "produce":
            producer.produce("four")
            with pytest.raises(BufferError):
                producer.produce("four")
        else:
            assert producer.produce_batch("four", [{}, {}]) == 1
        producer.flush()
    assert Counter(
        record.partition() for record in read_all(cluster.bootstrap_servers, "four")
    ) == dict.fromkeys(range(4), 10)


@pytest.mark.parametrize(
    ("ending", "told"), [("pass", "INVALID_RECORD"), ("del p; wait()", "before its callbacks")]
)
def test_a_failure_whose_callback_was_never_polled_for_is_told(cluster, ending, told):
    cluster.fail_requests(PRODUCE_API, KafkaError.INVALID_RECORD)
    settings = {"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "java"}
    fail = (
        f"p = partitioners.Producer({settings!r}); "
        "p.produce('orders', on_delivery=lambda error, _: print(error, file=sys.stderr)); "
        "any(not p.stats()['topics']['orders']['undelivered'] or time.sleep(0.01) for _ in range(3000))"
    )
    assert told in run(cluster, ending, before=fail)


@pytest.mark.parametrize(
    "body",
    [
        "atexit.register(lambda: producer.produce('orders'))\n{make}",
        "{make}\nif __name__ == '__main__':\n"
        "    child = multiprocessing.get_context('forkserver').Process(target=send)\n"
        "    child.start(); child.join()",
        "class Owner:\n    def __del__(self):\n"
        "        time.sleep(0.2); self.ours.produce('orders'); self.ours.flush()\n"
        "{make}\nproducer.prepare('orders'); producer.produce('other')\n"
        "owner = Owner(); owner.ours, owner.me = producer, owner\n"
        "del owner, producer; gc.collect()",
    ],
    ids=["an exit handler after ours", "a forkserver's child", "its owner's __del__"],
)
def test_a_record_sent_at_the_last_moment_is_delivered(cluster, tmp_path, body):
    settings = {"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "java", "linger.ms": 100}
    make = f"import partitioners; producer = partitioners.Producer({settings!r})"
    first = "import atexit, gc, multiprocessing, time\ndef send(): producer.produce('orders')\n"
    (tmp_path / "late.py").write_text(first + body.format(make=make))
    done = subprocess.run([sys.executable, tmp_path / "late.py"], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    assert len(read_all(cluster.bootstrap_servers, "orders")) == 1


def test_ctrl_c_in_a_with_block_does_not_sit_out_an_outage(connect, cluster, monkeypatch, caplog):
    monkeypatch.setattr(leftovers, "PATIENCE", 0.1)
    with pytest.raises(KeyboardInterrupt), connect() as producer:  # noqa: PT012
        producer.prepare("orders")
        cluster.go_down()
        producer.produce("orders")
        raise KeyboardInterrupt
    assert "gave up on 1 undelivered record(s), for 'orders'" in caplog.text
