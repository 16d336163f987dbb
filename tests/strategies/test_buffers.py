"""Keys that are neither str nor bytes, against what the stock client sends for them."""

import ctypes

import confluent_kafka
import pytest

from partitioners import create
from partitioners.adapters import for_aiokafka

np = pytest.importorskip("numpy")
pa = pytest.importorskip("pyarrow")
java = create("java")


class Order(ctypes.BigEndianStructure):
    _fields_ = (("zone", ctypes.c_int32), ("number", ctypes.c_int32))


BUFFERS = [
    np.frombuffer(b"TT0124", np.uint8),
    np.zeros(0, np.uint8),
    np.array([[1, 2], [3, 4]], ">i4"),
    np.array([1j]),
    np.array(b"TT0124"),
    np.void(b"TT0124"),
    pa.py_buffer(b"TT0124"),
    pa.scalar(b"TT0124"),
    pa.scalar("TT0124"),
    ctypes.create_string_buffer(b"TT0124"),
    ctypes.c_char(b"T"),
    Order(1, 2),
]
NOT_SERIALIZED = [
    np.int64(7),
    np.uint8(7),
    np.float64(7),
    np.bool_(True),
    np.array(7),
    np.datetime64("2020-01-01"),
    np.timedelta64(7, "s"),
    np.array(["TT0124"]),
    np.array([b"TT0124"], object),
    ctypes.c_int(7),
    ctypes.c_char_p(b"TT0124"),
    (ctypes.c_wchar_p * 1)("TT0124"),
]


def delivered(producer, keys):
    reports = {}
    for position, key in enumerate(keys):
        producer.produce("orders", key=key, on_delivery=lambda _, m, at=position: reports.update({at: m}))
    assert producer.flush(10) == 0
    return [(reports[at].key() or b"", reports[at].partition()) for at in range(len(keys))]


def test_buffers_are_sent_and_placed_as_by_the_stock_client(connect, cluster):
    stock = {"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "murmur2_random"}
    expected = delivered(confluent_kafka.Producer(stock), BUFFERS + NOT_SERIALIZED)
    keys, partitions = BUFFERS + list(map(memoryview, NOT_SERIALIZED)), [p for _, p in expected]
    assert delivered(connect({"partitioner": "java"}), keys) == expected
    assert [java.partition(key, 12) for key in keys] == partitions
    assert list(java.partition_many(keys, 12)) == list(java.partition_many(iter(keys), 12)) == partitions
    assert [for_aiokafka("java")(key, range(12), range(12)) for key in keys] == partitions


@pytest.mark.parametrize("key", [*NOT_SERIALIZED, pa.scalar(7), pa.scalar(None, pa.binary())], ids=type)
def test_a_value_that_is_not_serialized_is_refused(key):
    with pytest.raises(TypeError, match=r"partitioners\.keys"):
        java.partition(key, 12)
    with pytest.raises(TypeError, match="at index 1"):
        java.partition_many(iter([b"", key]), 12)


def test_a_reader_may_yield_one_array_again_and_again():
    def read():
        buffer = np.zeros(1, np.uint8)
        for buffer[0] in range(50):
            yield buffer

    assert list(java.partition_many(read(), 12)) == [
        confluent_kafka.murmur2(bytes([n]), 12) for n in range(50)
    ]
