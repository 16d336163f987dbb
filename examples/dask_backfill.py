"""Adds a `partition` column to Parquet files, on Dask's worker processes.

python dask_backfill.py orders/ placed/
"""

import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd

import partitioners


def with_partition(frame: pd.DataFrame, partitioner: partitioners.Partitioner) -> pd.DataFrame:
    return frame.assign(partition=np.asarray(partitioner.partition_many(frame["key"], 12)))


if __name__ == "__main__":
    source, target = sys.argv[1:]
    placed = dd.read_parquet(source).map_partitions(with_partition, partitioners.create("java"))
    placed.to_parquet(target, compute_kwargs={"scheduler": "processes"})
