"""A table to send, and the stock client's ways to send it."""

import pyarrow

from benchmarks.workloads import uuid_keys

_SLICE_ROWS = 8192


def orders(rows):
    """36-byte keys and 100-byte values."""
    keys = uuid_keys(rows)
    return pyarrow.table({"key": keys, "value": [key.ljust(100) for key in keys]})


def stock_loop(producer, topic, table):
    """Converts a slice at a time, passes arguments by position, and polls once a slice."""
    produce = producer.produce
    for batch in table.to_batches(_SLICE_ROWS):
        keys, values = (batch[name].to_numpy(zero_copy_only=False).tolist() for name in ("key", "value"))
        for key, value in zip(keys, values, strict=True):
            produce(topic, value, key)
        producer.poll(0)
    assert producer.flush() == 0


def stock_batches(producer, topic, table):
    for batch in table.to_batches(_SLICE_ROWS):
        keys, values = (batch[name].to_numpy(zero_copy_only=False).tolist() for name in ("key", "value"))
        messages = [{"key": key, "value": value} for key, value in zip(keys, values, strict=True)]
        assert producer.produce_batch(topic, messages) == len(messages)
        producer.poll(0)
    assert producer.flush() == 0


STOCK_WAYS = {"stock `produce` loop": stock_loop, "stock `produce_batch` loop": stock_batches}
#: The queue has room for any of our tables, so that the stock loops never wait.
STOCK_SETTINGS = {
    "partitioner": "murmur2_random",
    "enable.idempotence": True,
    "queue.buffering.max.messages": 10**7,
}
