"""`java.partition_many` on a million keys."""

import confluent_kafka
import pyarrow
import pytest

import partitioners
from benchmarks.workloads import random_keys, uuid_keys
from partitioners._native.columns import bulk

COUNT = 1_000_000
SHAPES = {
    "36-byte": lambda: uuid_keys(COUNT),
    "8-byte": lambda: random_keys(COUNT, 8, 8),
    "5-to-60-byte": lambda: random_keys(COUNT, 5, 60),
}
java = partitioners.create("java")


@pytest.mark.parametrize("shape", SHAPES)
def test_columns(race, shape):
    keys = SHAPES[shape]()
    column, some = pyarrow.array(keys), keys[: COUNT // 5]

    def loop():
        for key in some:
            confluent_kafka.murmur2(key, 12)

    def scalar():
        bulk.use_kernel("scalar")
        java.partition_many(column, 12)
        bulk.use_kernel(bulk.kernels()[-1])

    from_arrow, from_list = (f"`partition_many`, {form} of {shape} keys" for form in ("Arrow column", "list"))
    peer, kernel = "a loop over `confluent_kafka.murmur2`", "our scalar kernel"
    contenders = {
        from_arrow: lambda: java.partition_many(column, 12),
        from_list: lambda: java.partition_many(keys, 12),
        peer: (loop, COUNT // 5),
        kernel: scalar,
    }
    race.run(contenders, items=COUNT)
    headline = shape == "36-byte"
    race.compare(from_arrow, peer, 20 if headline else None)
    race.compare(from_list, peer, 10 if headline else None)
    race.compare(from_arrow, kernel, 1.6 if headline else 1)
