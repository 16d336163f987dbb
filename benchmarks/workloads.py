"""Keys for the benchmarks, the same on every run."""

import random
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

_HOT = {"partitioner": "hot_key", "partitioner.hot.keys": "BJ=0; SH=1", "partitioner.route.by": "prefix"}
STRATEGIES = {
    "`stable`": {"partitioner": "stable", "partitioner.base": 8},
    "`region`": {"partitioner": "region", "partitioner.regions": "BJ=35%; SH=25%; *=40%"},
    "`weighted`": {"partitioner": "weighted", "partitioner.weights": "0-3=2; *=1"},
    "`isolate`": _HOT | {"partitioner.hot.mode": "isolate"},
    "`subkey`": _HOT | {"partitioner.hot.mode": "subkey", "partitioner.hot.subkey": "key"},
    "`spread`": {"partitioner": "hot_key", "partitioner.hot.mode": "spread"},
}
PINS = {"partitioner": "java", "partitioner.pins": "BJ=0; SH=1", "partitioner.route.by": "prefix"}


def _texts(keys):
    return [key.decode() for key in keys]


#: What each makes of a list of ASCII keys.
CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "iterator": iter,
    "Arrow": pa.array,
    "Arrow dictionary": lambda keys: pa.array(keys).dictionary_encode(),
    "Polars": lambda keys: pl.Series(_texts(keys)),
    "pandas str": lambda keys: pd.Series(_texts(keys), dtype="string[pyarrow]"),
    "pandas object": lambda keys: pd.Series(_texts(keys), dtype=object),
    "pandas category": lambda keys: pd.Series(_texts(keys), dtype="category"),
    "NumPy S": np.array,
    "NumPy U": lambda keys: np.array(_texts(keys)),
}


def uuid_keys(count):
    """36-byte keys."""
    generator = random.Random(36)
    return [str(uuid.UUID(int=generator.getrandbits(128))).encode() for _ in range(count)]


def regional_keys(count, size=36):
    """Zipf-distributed keys, with BJ: or SH: in front of 60% of the distinct ones."""
    generator = random.Random(60)
    prefixes = generator.choices([b"BJ:", b"SH:", b""], [35, 25, 40], k=count)
    distinct = [
        (prefix + key * (size // 36 + 1))[:size]
        for prefix, key in zip(prefixes, uuid_keys(count), strict=True)
    ]
    return generator.choices(distinct, [1 / rank for rank in range(1, count + 1)], k=count)


def random_keys(count, shortest, longest):
    generator = random.Random(longest)
    return [generator.randbytes(generator.randint(shortest, longest)) for _ in range(count)]
