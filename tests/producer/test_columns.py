"""What `produce_columns` takes, and what it puts in the topic."""

import itertools
import json
import threading
import time
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone

import confluent_kafka
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from confluent_kafka.serialization import StringSerializer

from partitioners import DeliveryError, MetadataError, Partitioner, Producer, SerializingProducer, create
from tests.support.clients import read_all
from tests.support.recorded import java_placement

JAVA = java_placement(12)
TEXTS = [key.decode() for key in JAVA if key.isascii() and key.decode().isprintable()][:300]
TEXTS.append("thingäöüÄÖÜ")
PLACED = {text: JAVA.get(text.encode(), 10) for text in TEXTS}
MOMENT = 1_700_000_000_123


def chunked(items, size):
    return pa.chunked_array([[], *(items[at : at + size] for at in range(0, len(items), size))], pa.string())


def encoded(items):
    return [None if item is None else item.encode() for item in items]


def one_buffer(items):
    buffer = bytearray()
    for item in encoded(items):
        buffer[:] = item or b""
        yield None if item is None else buffer


ARROW_TYPES = (
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.large_binary(),
    pa.binary_view(),
)
FORMS = {
    **{str(kind): lambda items, kind=kind: pa.array(items, kind) for kind in ARROW_TYPES},
    "sliced": lambda items: pa.array(["a", None, "b", *items, "c"])[3:-1],
    "dictionary": lambda items: pa.array(items).dictionary_encode(),
    "chunked": lambda items: chunked(items, 7),
    "polars": pl.Series,
    "polars categorical": lambda items: pl.Series(items, dtype=pl.Categorical),
    "pandas": pd.Series,
    "pandas objects": lambda items: pd.Series(items, dtype=object, index=range(len(items), 0, -1)),
    "pandas category": lambda items: pd.Series(items, dtype="category"),
    "numpy objects": lambda items: np.array(encoded(items), dtype=object),
    "numpy strings": lambda items: np.array(items, dtype=np.dtypes.StringDType(na_object=None)),
    "list": list,
    "tuple": lambda items: tuple(encoded(items)),
    "generator": one_buffer,
}


def by_time(cluster):
    return sorted(read_all(cluster.bootstrap_servers, "orders"), key=lambda record: record.timestamp())


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_column_arrives_where_java_puts_it(connect, cluster, form):
    keys, values, tags = [*TEXTS, None], [None, *TEXTS], [*TEXTS[:9], None, *TEXTS[9:]]
    producer, make = connect(), FORMS[form]
    times = range(MOMENT, MOMENT + len(keys))
    sent = producer.produce_columns(
        "orders", key=make(keys), value=make(values), headers={"tag": make(tags)}, timestamp=times
    )
    assert (sent, len(producer)) == (len(keys), 0)
    records = by_time(cluster)
    assert [(r.key(), r.value(), r.headers(), r.timestamp()[1]) for r in records] == list(
        zip(encoded(keys), encoded(values), [[("tag", tag)] for tag in encoded(tags)], times, strict=True)
    )
    assert [record.partition() for record in records[:-1]] == list(PLACED.values())
    assert +Counter(producer.partition_counts("orders")) == Counter(r.partition() for r in records)


def test_columns_stay_in_line_across_their_borders(connect, cluster):
    numbers = [str(number) for number in range(10_000)]
    headers = {
        "a": iter(numbers),
        "b": np.array(numbers),
        "c": pa.array([b"%05d" % n for n in range(10_000)], pa.binary(5)),
    }
    times = pa.chunked_array([range(1, 5001), range(5001, 10_001)])
    connect().produce_columns(
        "orders", key=chunked(numbers, 999), value=chunked(numbers, 4097), headers=headers, timestamp=times
    )
    assert [(r.key(), r.value(), r.headers()) for r in by_time(cluster)] == [
        (n, n, [("a", n), ("b", n), ("c", n.zfill(5))]) for n in encoded(numbers)
    ]


def test_null_is_not_empty(connect, cluster):
    connect().produce_columns("orders", key=pa.array(["", ""]), value=pa.array(["", None]))
    connect().produce_columns("orders", key=pa.nulls(1), timestamp=pa.nulls(1))
    found = [(r.key(), r.value()) for r in read_all(cluster.bootstrap_servers, "orders")]
    assert Counter(found) == Counter([(b"", b""), (b"", None), (None, None)])


AWARE = datetime(2023, 11, 14, 22, 13, 20, 123_456, UTC)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([MOMENT, None], MOMENT),
        ([AWARE.astimezone(timezone(timedelta(hours=8))), None], MOMENT),
        ([AWARE, pd.NaT], MOMENT),
        (np.array([MOMENT, 0]), MOMENT),
        (np.array(["2023-11-14T22:13:20.123456", "NaT"], "datetime64[ns]"), MOMENT),
        (pd.Series([AWARE, None]).dt.tz_convert("Asia/Shanghai"), MOMENT),
        (pd.Series([AWARE.replace(tzinfo=None), None]), MOMENT),
        (pd.Series([MOMENT, None], dtype="Int64"), MOMENT),
        (pd.Series([AWARE, None], dtype="timestamp[us, tz=UTC][pyarrow]"), MOMENT),
        (pl.Series([AWARE, None]), MOMENT),
        (pa.array([5, 7, None], pa.int32())[1:], 7),
        (pa.array([AWARE, None], pa.timestamp("s")), MOMENT - 123),
        *((pa.array([AWARE, None], pa.timestamp(unit, "UTC")), MOMENT) for unit in ("ms", "us", "ns")),
    ],
    ids=lambda given: type(given).__name__,
)
def test_times_become_milliseconds_and_a_null_is_now(connect, cluster, times, expected):
    before = int(time.time() * 1000)
    connect().produce_columns("orders", value=["given", "null"], timestamp=times)
    given, null = by_time(cluster)
    assert (given.value(), given.timestamp()[1]) == (b"given", expected)
    assert null.timestamp()[1] >= before


MANY = ["k"] * 5000


@pytest.mark.parametrize(
    ("columns", "kind", "text"),
    [
        ({}, TypeError, "needs a column"),
        ({"key": MANY, "value": pa.array(["v"])}, ValueError, "5,000 keys, 1 values"),
        ({"key": ["k"], "headers": {"h": []}}, ValueError, "0 values of header 'h'"),
        ({"key": ["k"], "value": iter([])}, ValueError, "0 values, and more keys"),
        ({"key": "key"}, TypeError, "put this one in a list"),
        ({"key": ["k"], "timestamp": 5}, TypeError, "column of timestamps"),
        ({"key": {"a", "b"}}, TypeError, "rows in order"),
        ({"key": pa.array([1])}, TypeError, "partitioners.keys"),
        ({"value": np.arange(3)}, TypeError, "values must be strings or bytes.*Serialize"),
        ({"value": pa.table({"v": ["v"]})}, TypeError, "one column"),
        ({"value": [*MANY, 1.5]}, TypeError, "not float, as in row 5000"),
        ({"value": pd.Series([*MANY, {}])}, TypeError, "not dict, as in row 5000"),
        ({"value": [*MANY, "\ud800"]}, UnicodeEncodeError, "row 5000 of the values"),
        ({"key": ["k"], "headers": [("h", ["v"])]}, TypeError, "map each name"),
        ({"key": ["k"], "headers": {b"h": ["v"]}}, TypeError, "name must be a str"),
        ({"key": ["k"], "headers": {"h": None}}, TypeError, "values of header 'h'"),
        ({"timestamp": pa.array([1] * 5000 + [-1])}, ValueError, "row 5000 is before 1970"),
        ({"timestamp": pa.array([2**62], pa.timestamp("s"))}, ValueError, "too large"),
        ({"value": ["v", float("nan")]}, TypeError, "row 1 of the values is NaN. Use None"),
        ({"timestamp": [time.time_ns()]}, ValueError, "too large to be milliseconds"),
        ({"timestamp": pa.array([time.time_ns() // 1000])}, ValueError, "too large to be milliseconds"),
        ({"timestamp": [2**63]}, ValueError, "too large"),
        ({"timestamp": np.array([1.5])}, TypeError, "whole milliseconds"),
        ({"timestamp": pa.array(["2020"])}, TypeError, "not strings"),
        ({"timestamp": pa.array([1], pa.duration("s"))}, TypeError, "durations"),
        ({"timestamp": [datetime(2020, 1, 1)]}, ValueError, "no time zone"),
    ],
)
def test_bad_columns_are_refused_before_anything_is_sent(connect, columns, kind, text):
    producer = connect()
    with pytest.raises(kind, match=text):
        producer.produce_columns("orders", **columns)
    assert (len(producer), producer.partition_counts("orders")) == (0, {})


def test_an_empty_table_sends_nothing(connect):
    assert connect().produce_columns("orders", key=[], value=pa.chunked_array([], pa.string())) == 0


def test_a_topic_that_cannot_be_found_raises_as_from_produce(connect, cluster):
    cluster.fail_topic("orders", confluent_kafka.KafkaError.TOPIC_AUTHORIZATION_FAILED)
    with pytest.raises(MetadataError, match="forbidden"):
        connect().produce_columns("orders", key=["k"])


def tenant_of(key, value, headers):
    return dict(headers)["tenant"]


class ByValue(Partitioner):
    def partition(self, key, partitions, *, value=None, headers=None):
        return PLACED[json.loads(value)["tenant"]]


@pytest.mark.parametrize(
    "settings",
    [
        {"partitioner.route.by": "header:tenant"},
        {"partitioner.route.by": "json:tenant"},
        {"partitioner.route.by": tenant_of},
        {"partitioner": ByValue},
    ],
    ids=["header", "json", "call", "own"],
)
def test_it_routes_by_any_field(connect, cluster, settings):
    values = [json.dumps({"tenant": text}) for text in TEXTS]
    headers = {"other": values, "tenant": pa.array(TEXTS)}
    connect(settings).produce_columns("orders", key=["same"] * len(TEXTS), value=values, headers=headers)
    records = read_all(cluster.bootstrap_servers, "orders")
    assert {json.loads(record.value())["tenant"]: record.partition() for record in records} == PLACED


def test_json_fields_are_read_alike_with_and_without_the_gil(connect, cluster):
    settings = {
        "partitioner": "region",
        "partitioner.regions": "é=0-1; ü=2-3; *",
        "partitioner.region.from": "json:city",
        "partitioner.route.by": "json:user",
    }
    rows = [{"user": f"zoë-{n % 20}", "city": "éü"[n % 2], "n": n} for n in range(400)]
    rows[200]["deep"] = json.loads("[" * 100 + "]" * 100)  # which the scanner declines
    values = [json.dumps(row, ensure_ascii=row["n"] % 3 > 0) for row in rows]
    connect(settings).produce_columns("orders", key=["same"] * len(rows), value=pa.array(values))
    records = read_all(cluster.bootstrap_servers, "orders")
    by_headers = create(settings | {"partitioner.region.from": "header:city", "partitioner.route.by": "key"})
    assert {json.loads(record.value())["n"]: record.partition() for record in records} == {
        row["n"]: by_headers.partition(row["user"], 12, headers={"city": row["city"]}) for row in rows
    }


@pytest.mark.parametrize(
    ("value", "message"), [('{"a": 1,}', "not JSON"), ("{}", "lacks"), (None, "tombstone")]
)
def test_a_row_without_its_json_field_is_refused(connect, value, message):
    with pytest.raises(DeliveryError, match=message):
        connect({"partitioner.route.by": "json:a"}).produce_columns(
            "orders", key=["k"] * 2, value=['{"a": 1}', value]
        )


def test_a_key_with_its_schema_in_a_header_is_checked_for_hidden_names(connect):
    producer = connect({"partitioner.pins": "acme=3"})
    with pytest.raises(DeliveryError, match="Schema Registry"):
        producer.produce_columns("orders", key=[b"\x08acme"], headers={"__key_schema_id": [b"\1" * 17]})


@pytest.mark.parametrize("settings", [{}, {"on_delivery": lambda *_: None}], ids=["direct", "stock call"])
def test_order_holds_through_a_full_queue_and_around_produce(connect, cluster, settings):
    producer = connect(settings | {"queue.buffering.max.messages": 50, "linger.ms": 200_000})
    producer.produce("orders", "0", "key-0")
    rows = range(1, 2000)
    producer.produce_columns("orders", key=[f"key-{n % 5}" for n in rows], value=map(str, rows))
    producer.produce("orders", "2000", "key-0")
    producer.flush()
    records = read_all(cluster.bootstrap_servers, "orders")
    for key in range(5):
        assert [int(r.value()) for r in records if r.key() == b"key-%d" % key] == list(range(key, 2001, 5))


@pytest.mark.parametrize("settings", [{}, {"on_delivery": lambda *_: None}], ids=["direct", "stock call"])
def test_a_row_that_waits_for_room_takes_one_turn(connect, cluster, settings):
    producer = connect(settings | {"partitioner": "round_robin", "queue.buffering.max.messages": 1})
    producer.produce_columns("orders", value=["v"] * 48)
    assert Counter(r.partition() for r in read_all(cluster.bootstrap_servers, "orders")) == dict.fromkeys(
        range(12), 4
    )


def test_a_row_that_waits_for_room_is_placed_once(connect):
    asked = []
    producer = connect(
        {"partitioner": lambda key, _: asked.append(key) or 0, "queue.buffering.max.messages": 1}
    )
    producer.produce_columns("orders", key=["a", "b", "c"])
    assert asked == [b"a", b"b", b"c"]


@pytest.mark.parametrize(("only_errors", "expected"), [(False, 300), (True, 0)])
def test_a_configured_callback_hears_what_it_would_from_produce(connect, only_errors, expected):
    heard = []
    producer = connect(
        {"on_delivery": lambda error, _: heard.append(error), "delivery.report.only.error": only_errors}
    )
    assert producer.produce_columns("orders", key=["k"] * 300) == 300
    producer.flush()
    assert heard == [None] * expected


def test_a_tracing_wrapper_sees_every_row(connect, cluster, monkeypatch):
    class Traced(confluent_kafka.Producer):
        def produce(self, topic, value=None, **parts):
            super().produce(topic, value, **parts | {"headers": [*parts["headers"], ("trace", "1")]})

    monkeypatch.setattr(confluent_kafka, "Producer", Traced)
    assert connect().produce_columns("orders", key=["k", "k"], headers={"own": ["a", "b"]}) == 2
    assert [record.headers() for record in read_all(cluster.bootstrap_servers, "orders")] == [
        [("own", own), ("trace", b"1")] for own in (b"a", b"b")
    ]


def test_serializers_are_never_skipped(connect):
    with pytest.raises(TypeError, match="would skip this producer's serializers"):
        connect({"value.serializer": StringSerializer()}, SerializingProducer).produce_columns(
            "orders", value=["v"]
        )
    assert connect({}, SerializingProducer).produce_columns("orders", value=["v"]) == 1


def test_its_keys_are_counted(connect):
    producer = connect()
    producer.produce_columns("orders", key=pa.array(["whale"] * 20_000))
    assert "whale" in str(producer.stats())


def test_threads_can_share_a_producer(connect, cluster):
    producer, numbers = connect({"queue.buffering.max.messages": 3000}), [b"%d" % n for n in range(20_000)]
    threads = [
        threading.Thread(
            target=producer.produce_columns, args=["orders"], kwargs={"key": [key] * 20_000, "value": numbers}
        )
        for key in "abc"
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    records = read_all(cluster.bootstrap_servers, "orders")
    assert [[r.value() for r in records if r.key() == key] for key in (b"a", b"b", b"c")] == [numbers] * 3


def test_rows_belong_to_the_transaction(broker):
    topic = broker.create_topic(3)
    with Producer(
        {"bootstrap.servers": broker.bootstrap, "partitioner": "java", "transactional.id": topic}
    ) as producer:
        producer.init_transactions()
        for value in ("kept", "dropped", "kept"):
            producer.begin_transaction()
            producer.produce_columns(topic, key=TEXTS, value=itertools.repeat(value, len(TEXTS)))
            producer.commit_transaction() if value == "kept" else producer.abort_transaction()
    assert Counter(record.value() for record in read_all(broker.bootstrap, topic)) == {
        b"kept": 2 * len(TEXTS)
    }
