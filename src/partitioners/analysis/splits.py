"""Finds the keys that are on more than one partition, and samples keys to find who wrote them."""

from collections.abc import Mapping

import numpy as np

from partitioners.analysis.counts import Database
from partitioners.analysis.writers import Rule, find_writers
from partitioners.strategies.native import Strategy

_SAMPLE = 4000


def find_sampled_writers(database: Database, partitions: int, own: Mapping[str, Strategy]) -> list[Rule]:
    """Find who wrote the table `seen`, leaving the tables `places` and `splits` behind."""
    find_splits(database, has_strays=False)
    return sample_writers(database, partitions, own)


def find_splits(database: Database, *, has_strays: bool) -> int:
    """Make `key_counts`, `places`, `doubtful` (those of them that no rule vouches for) and `splits`.

    Return how many keys are on more than one partition, rightly or not.
    """
    # Nearly every key has one partition, so only the others are grouped a second time.
    database.connection.execute(
        "CREATE TABLE by_key AS SELECT key, sum(n)::BIGINT AS n, min(part) AS part, "
        "min(part) < max(part) AS is_scattered FROM seen GROUP BY key;"
        "CREATE TABLE splits AS SELECT key, n FROM by_key WHERE is_scattered AND key IS NOT NULL;"
        "CREATE TABLE scattered AS SELECT key, part, sum(n)::BIGINT AS n "
        "FROM seen SEMI JOIN splits USING (key) GROUP BY ALL;"
        "CREATE VIEW places AS SELECT key, part, n FROM by_key WHERE NOT is_scattered AND key IS NOT NULL "
        "UNION ALL FROM scattered;"
        "CREATE VIEW key_counts AS SELECT key, n FROM by_key"
    )
    scattered: int = database.row("SELECT count(*) FROM splits")[0]
    database.connection.execute(
        "CREATE TABLE doubtful AS "
        "SELECT key, part, count(*) AS n, bool_and(predates) AS predates FROM strays GROUP BY ALL;"
        "DELETE FROM splits WHERE key NOT IN (SELECT key FROM doubtful)"
        if has_strays
        else "CREATE VIEW doubtful AS SELECT *, true AS predates FROM places"
    )
    return scattered


def sample_writers(database: Database, partitions: int, own: Mapping[str, Strategy]) -> list[Rule]:
    # Split keys get a sample of their own, so that a writer of only a few is still found.
    pick = f"ORDER BY hash(key) LIMIT {_SAMPLE}"
    sample = database.connection.sql(
        f"(SELECT key, part::BIGINT AS part FROM doubtful {pick}) "
        f"UNION (SELECT key, part FROM doubtful SEMI JOIN splits USING (key) {pick})"
    ).to_arrow_table()
    keys, parts = (
        sample["key"].combine_chunks(),
        np.from_dlpack(sample["part"].combine_chunks()).view(np.int64),
    )
    return find_writers(keys, parts, partitions, own)
