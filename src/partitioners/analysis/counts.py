"""Distinct keys with their number of records, in a database that spills to disk."""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partitioners._native.rules.fields import Field
from partitioners._native.rules.spans import to_bytes
from partitioners.records import Data

_MEMORY = "900MB"
# Each thread needs its share of that memory before it can spill.
_MOST_THREADS = 4
_BATCH_ROWS = 1 << 18
Numbers = NDArray[np.int64]


class Database:
    def __init__(self) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="partitioners-")
        self.scratch = Path(self._directory.name)
        config = {"memory_limit": _MEMORY, "temp_directory": str(self.scratch / "spill")}
        config |= {"preserve_insertion_order": "false", "autoinstall_known_extensions": "false"}
        self.connection = duckdb.connect(config=dict(config))
        self.connection.execute("SET enable_progress_bar = false")
        threads = min(self.row("SELECT current_setting('threads')")[0], _MOST_THREADS)
        self.connection.execute(f"SET threads = {threads}")

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def row(self, query: str) -> tuple[Any, ...]:
        return self.rows(query)[0]

    def batches(self, query: str) -> Iterator[pa.RecordBatch]:
        with self.connection.cursor() as cursor:
            yield from cursor.sql(query).to_arrow_reader(_BATCH_ROWS)

    def append(self, table: str, columns: Mapping[str, Any]) -> None:
        self.connection.from_arrow(pa.table(dict(columns))).insert_into(table)

    def close(self) -> None:
        self.connection.close()
        self._directory.cleanup()


class KeyCounts:
    """Build one with `count_file`, `count_topic` or `KeyCounts.of`, and close it or use `with`."""

    def __init__(self, database: Database, rows: str | None, table: str = "counts") -> None:
        """`rows` is a query for `key` (null for no key) and `n`, or None if `table` has their sums."""
        self._database, self._table = database, table
        if rows is not None:
            database.connection.execute(
                f"CREATE OR REPLACE TABLE {table} AS SELECT key::BLOB AS key, sum(n)::BIGINT AS n "
                f"FROM ({rows}) WHERE n > 0 GROUP BY key"
            )
        totals = (
            f"SELECT count(key), sum(n) FILTER (key IS NOT NULL), sum(n) FILTER (key IS NULL) FROM {table}"
        )
        self.distinct_keys, self.records, self.keyless = (int(total or 0) for total in database.row(totals))

    @classmethod
    def of(cls, keys: Iterable[Data] | Mapping[Any, int]) -> "KeyCounts":
        """Count keys that are in memory, or take a mapping of key to count."""
        counted = Counter(keys)
        with closed_on_error(Database()) as database:
            database.connection.execute("CREATE TABLE given (key BLOB, n BIGINT)")
            listed = pa.array((key if key is None else to_bytes(key) for key in counted), pa.binary())
            database.append("given", {"key": listed, "n": pa.array(counted.values(), pa.int64())})
            return cls(database, "FROM given")

    def top(self, count: int) -> list[tuple[bytes, int]]:
        return self._database.rows(
            f"FROM {self._table} WHERE key IS NOT NULL ORDER BY n DESC, key LIMIT {count:d}"
        )

    def batches(self) -> Iterator[tuple[pa.Array, Numbers]]:
        for batch in self._database.batches(f"FROM {self._table} WHERE key IS NOT NULL"):
            yield batch["key"], np.from_dlpack(batch["n"]).view(np.int64)

    def by(self, field: Field, separator: bytes, table: str) -> "KeyCounts":
        """Return the counts of a field of these keys. They last as long as this object."""
        self._database.connection.execute("CREATE OR REPLACE TABLE fields (key BLOB, n BIGINT)")
        for keys, counts in self.batches():
            if field.name == "prefix":
                found = pc.list_element(pc.split_pattern(keys, separator, max_splits=1), 0)
            else:
                found = pa.array(map(field.read, keys.to_pylist()), pa.binary())
            self._database.append("fields", {"key": found, "n": counts})
        return KeyCounts(self._database, "FROM fields", table)

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextlib.contextmanager
def closed_on_error(database: Database) -> Iterator[Database]:
    with contextlib.ExitStack() as undo:
        undo.callback(database.close)
        yield database
        undo.pop_all()


def literal(text: str) -> str:
    """Quote text for a query."""
    return "'" + text.replace("'", "''") + "'"
