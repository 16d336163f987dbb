"""Sends the `key` and `value` columns of a directory's Parquet files to a topic, and shows progress.

    python parquet_backfill.py localhost:9092 orders exported/ [--dask]

With --dask, worker processes send the files side by side. A key's rows then keep their order only if
they are all in one file.
"""

import argparse
import sys
from pathlib import Path

from pyarrow import parquet

import partitioners


def send_file(path: Path, options: argparse.Namespace) -> int:
    settings = {"bootstrap.servers": options.bootstrap, "partitioner": "java", "compression.type": "lz4"}
    done = 0
    with parquet.ParquetFile(path) as source, partitioners.Producer(settings) as producer:
        for batch in source.iter_batches(options.batch_rows, columns=["key", "value"]):
            try:
                done += producer.produce_columns(options.topic, key=batch["key"], value=batch["value"])
            except partitioners.DeliveryError as error:
                safe = done + next(iter(error.undelivered))
                raise RuntimeError(
                    f"{path.name}: every row before {safe} is in Kafka. In its batch: {error}"
                ) from error
            # One write, so that workers' lines do not mix.
            print(f"{path.name}: {done:,} of {source.metadata.num_rows:,} rows\n", end="", flush=True)
    return done


def send_on_dask(paths: list[Path], options: argparse.Namespace) -> list[int]:
    import dask

    tasks = [dask.delayed(send_file)(path, options) for path in paths]
    return list(dask.compute(*tasks, scheduler="processes", chunksize=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("bootstrap")
    parser.add_argument("topic")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--batch-rows", type=int, default=250_000)
    parser.add_argument("--dask", action="store_true")
    options = parser.parse_args()
    paths = sorted(options.directory.glob("*.parquet"))
    if not paths:
        sys.exit(f"{options.directory} has no .parquet file")
    counts = send_on_dask(paths, options) if options.dask else [send_file(path, options) for path in paths]
    print(f"sent {sum(counts):,} rows")
