"""How `produce_columns` ends when not all goes well."""

import _thread
import itertools
import os
import pickle
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import confluent_kafka
import pyarrow as pa
import pytest
from confluent_kafka import KafkaError

from partitioners import ConfigError, DeliveryError, Producer
from partitioners.errors import Undelivered
from tests.support.broker import wait_until
from tests.support.clients import PRODUCE_API, read_all

PATHS = pytest.mark.parametrize("path", [{}, {"on_delivery": lambda *_: None}], ids=["direct", "stock call"])
WINDOW_ROWS = 65_536


def numbers(count):
    return pa.array([b"%d" % number for number in range(count)])


def arrived(cluster):
    return sorted(int(record.value()) for record in read_all(cluster.bootstrap_servers, "orders"))


def failure_of(producer, topic="orders", **columns):
    with pytest.raises(DeliveryError) as caught:
        producer.produce_columns(topic, **columns)
    return caught.value


def queued(producer):
    return sum(producer.partition_counts("orders").values())


@pytest.fixture
def cut_off(connect, cluster):
    """Builds a producer that knows the topic, and then loses the cluster."""

    def build(settings=None):
        producer = connect(settings)
        producer.prepare("orders")
        cluster.go_down()
        return producer

    return build


@PATHS
def test_the_error_names_exactly_the_rows_that_the_topic_lacks(connect, cluster, path):
    cluster.fail_requests(PRODUCE_API, KafkaError.INVALID_RECORD)
    producer, rows = (
        connect(path | {"queue.buffering.max.messages": 500, "enable.idempotence": False}),
        numbers(5000),
    )
    error = failure_of(producer, key=rows, value=rows)
    left = error.undelivered
    assert error.args[0].code() == KafkaError.INVALID_RECORD
    assert (left.reasons, left.unknown) == ({KafkaError.INVALID_RECORD: left.failed}, ())
    assert 0 < left.first_unsent < left.total == 5000
    assert sorted([*arrived(cluster), *left]) == list(range(5000))
    assert left.delivered == len(arrived(cluster))


@PATHS
def test_a_refused_row_stops_the_call_once_the_earlier_ones_are_in(connect, cluster, path):
    error = failure_of(connect(path | {"message.max.bytes": 1000}), value=["0", "1", "2" * 2000, "3"])
    assert error.args[0].code() == KafkaError.MSG_SIZE_TOO_LARGE
    assert (list(error.undelivered), arrived(cluster)) == ([2, 3], [0, 1])
    assert "2 row(s) delivered; none sent from row 2 on" in str(error)


def test_a_row_that_no_queue_could_hold_does_not_wait_for_ever(connect):
    error = failure_of(connect({"queue.buffering.max.kbytes": 1}), value=["0", "1" * 2000])
    assert (list(error.undelivered), type(error.__cause__)) == ([1], BufferError)


def test_a_row_that_cannot_be_placed(connect, cluster):
    producer = connect({"partitioner.route.by": "header:tenant"})
    error = failure_of(producer, key=["k"] * 3, value=numbers(3), headers={"tenant": ["a", None, "c"]})
    assert "lacks the field header:tenant" in str(error)
    assert (list(error.undelivered), arrived(cluster), type(error.__cause__)) == ([1, 2], [0], ValueError)


def test_a_stream_that_ends_early(connect, cluster):
    error = failure_of(connect(), key=iter("ab"), value=iter("012"))
    assert "2 keys, and more values" in str(error)
    assert (error.undelivered.first_unsent, error.undelivered.total, arrived(cluster)) == (2, None, [0, 1])


def test_a_bad_arrow_offset_is_not_read(connect):
    keys = pa.DictionaryArray.from_arrays(pa.array([0, 9], pa.int8()), pa.array(["a"]), safe=False)
    error = failure_of(connect(), key=keys)
    assert ("bad offset or index at row 1" in str(error), list(error.undelivered)) == (True, [1])


@pytest.mark.parametrize("only_errors", [False, True])
def test_rows_that_time_out_are_unknown_and_reach_the_callback(cut_off, only_errors):
    heard = []
    settings = {"on_delivery": lambda _, record: heard.append(record.value()), "message.timeout.ms": 300}
    producer = cut_off(settings | {"delivery.report.only.error": only_errors})
    left = failure_of(producer, key=["k"] * 3, value=numbers(3)).undelivered
    producer.flush()
    assert (left.failed, left.reasons) == ((), {KafkaError._MSG_TIMED_OUT: (range(3),)})
    assert (left.unknown, heard) == ((range(3),), [b"0", b"1", b"2"])


@pytest.mark.parametrize(("size", "most_rows"), [(1, WINDOW_ROWS), (1 << 16, 512)])
def test_an_endless_table_is_read_only_as_far_as_the_window(cut_off, size, most_rows):
    producer, read = (
        cut_off({"queue.buffering.max.messages": 10**7, "message.timeout.ms": 1500}),
        itertools.count(),
    )
    left = failure_of(producer, value=(bytes(size) for _ in read)).undelivered
    assert left.first_unsent <= most_rows
    assert next(read) <= most_rows * 1.1


@PATHS
def test_ctrl_c_does_not_wait_and_tells_the_rows(cut_off, path):
    producer = cut_off(path | {"queue.buffering.max.messages": 100})
    presser = threading.Thread(
        target=lambda: wait_until(lambda: queued(producer) == 100) and _thread.interrupt_main()
    )
    presser.start()
    with pytest.raises(KeyboardInterrupt, match=r"100 unknown \(0-99\); none sent from row 100") as caught:
        producer.produce_columns("orders", value=numbers(1000))
    presser.join()
    assert list(caught.value.undelivered) == list(range(1000))


def test_a_callback_s_exception_comes_out_as_from_flush(connect):
    def object_to(error, message):
        raise LookupError("from the callback")

    producer = connect()
    producer.produce("orders", key="k", on_delivery=object_to)
    with pytest.raises(LookupError, match="from the callback") as caught:
        producer.produce_columns("orders", key=["k"] * 10)
    assert caught.value.undelivered.total == 10


def test_it_refuses_to_wait_in_a_callback(connect):
    producer = connect()
    producer.produce("orders", on_delivery=lambda *_: producer.produce_columns("orders", key=["k"]))
    with pytest.raises(RuntimeError, match="inside a callback"):
        producer.flush()


@PATHS
def test_close_from_another_thread_delivers_what_was_sent(connect, cluster, path):
    producer = connect(path | {"queue.buffering.max.messages": 100})
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(failure_of, producer, value=map(str, itertools.count()))
        wait_until(lambda: queued(producer))
        producer.close()
    error = sending.result()
    assert "Producer has been closed" in str(error)
    assert (error.undelivered.failed, error.undelivered.unknown) == ((), ())
    assert arrived(cluster) == list(range(error.undelivered.first_unsent))


def test_a_bounded_close_in_an_outage_ends_the_call(cut_off):
    producer = cut_off()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(failure_of, producer, value=numbers(10))
        wait_until(lambda: queued(producer) == 10)
        assert producer.close(timeout=0.1) == 10
    assert sending.result().undelivered.reasons == {KafkaError._PURGE_QUEUE: (range(10),)}


def test_a_closed_producer_refuses(connect):
    producer = connect()
    producer.close()
    with pytest.raises(RuntimeError, match="closed"):
        producer.produce_columns("orders", key=["k"])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_refused(connect):
    producer = connect()
    if not (child := os.fork()):
        try:
            producer.produce_columns("orders", key=["k"])
        except RuntimeError as error:
            os._exit(0 if "before fork" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_row_that_a_wrapper_drops_is_not_called_delivered(connect, cluster, monkeypatch):
    class Dropping(confluent_kafka.Producer):
        def produce(self, topic, value=None, **parts):
            if value != b"1":
                super().produce(topic, value, **parts)

    monkeypatch.setattr(confluent_kafka, "Producer", Dropping)
    left = failure_of(connect(), value=numbers(3)).undelivered
    assert (left.unknown, left.first_unsent, arrived(cluster)) == ((range(1, 2),), 2, [0])


def test_the_error_is_short_and_can_be_pickled():
    odd = tuple(range(row, row + 1) for row in range(1, 2000, 2))
    left = Undelivered(odd, (range(2000, 2500),), 2500, 3000, {})
    error = DeliveryError("orders", KafkaError(KafkaError._STATE, "Why", txn_requires_abort=True), left)
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.undelivered, copy.args[0].txn_requires_abort(), copy.args[0].fatal()) == (left, True, False)
    assert str(copy) == (
        "topic 'orders': 1,000 row(s) delivered; 1,000 failed (1, 3, 5, 7, 9, ...); 500 unknown (2000-2499); "
        "none sent from row 2500 on. Why"
    )


def real(broker, settings):
    often = {"topic.metadata.refresh.interval.ms": 100, "log_level": 0}
    return Producer({"bootstrap.servers": broker.bootstrap, "partitioner": "java"} | often | settings)


def test_keys_are_not_split_on_a_compacted_topic(broker):
    topic = broker.create_topic(3, config={"cleanup.policy": "compact"})
    with real(broker, {"partitioner": "round_robin"}) as producer:
        error = failure_of(producer, topic, key=["k"])
    assert (type(error.__cause__), list(error.undelivered)) == (ConfigError, [0])


def test_no_row_is_sent_outside_a_transaction(broker):
    topic = broker.create_topic(1)
    with real(broker, {"transactional.id": topic}) as producer:
        producer.init_transactions()
        error = failure_of(producer, topic, key=["k"])
    assert (error.args[0].code(), list(error.undelivered)) == (KafkaError._STATE, [0])


@pytest.mark.parametrize("only_errors", [False, True])
def test_a_growth_during_the_call_keeps_order(broker, only_errors):
    topic, heard, keys = broker.create_topic(2), [], [f"key-{n % 50}" for n in range(12_288)]
    settings = {"partitioner": "stable", "partitioner.base": 2, "linger.ms": 200_000}
    settings |= {
        "on_delivery": lambda error, _: heard.append(error),
        "delivery.report.only.error": only_errors,
    }

    def values():
        for row in range(len(keys)):
            if row == 4096:  # the first block lingers in the queue
                broker.grow_topic(topic, 4)
                wait_until(lambda: len(producer.partition_counts(topic)) == 4)
            yield str(row)

    with real(broker, settings) as producer:
        assert producer.produce_columns(topic, key=keys, value=values()) == len(keys)
        records = read_all(broker.bootstrap, topic)
        assert producer.partition_counts(topic) == Counter(record.partition() for record in records)
    assert heard == [None] * (0 if only_errors else len(keys))
    assert sorted(int(record.value()) for record in records) == list(range(len(keys)))
    for partition in range(4):
        own = [record for record in records if record.partition() == partition]
        assert sorted(own, key=lambda record: int(record.value())) == own
        marked = [position for position, record in enumerate(own) if record.headers()]
        assert marked == ([0] if partition >= 2 else [])


def test_a_topic_that_comes_back_smaller_gets_its_rows_placed_again(broker):
    topic = broker.create_topic(12)
    with real(broker, {"topic.metadata.refresh.interval.ms": 300_000}) as producer:
        producer.prepare(topic)
        broker.delete_topic(topic)
        broker.create_topic(1, topic)
        wait_until(lambda: len(producer.list_topics(topic, 5).topics[topic].partitions) == 1)
        assert producer.produce_columns(topic, key=["TT0124", "kafka", "100:48069"]) == 3
    assert [record.key() for record in read_all(broker.bootstrap, topic)] == [
        b"TT0124",
        b"kafka",
        b"100:48069",
    ]
