"""How a database keeps a partition's earlier owners from committing. This one serves SQLite."""

import contextlib
import hashlib
from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa

from partitioners.consumer.sql_errors import fenced
from partitioners.consumer.sql_tables import DONE, PROGRESS, Slot, in_slot

EPOCH = sa.select(PROGRESS.c.epoch).where(in_slot(PROGRESS))
_MARK = sa.select(DONE.c.done_offset).where(in_slot(DONE), DONE.c.done_offset == sa.bindparam("first"))
EPOCH_AND_MARK = EPOCH.add_columns(_MARK.scalar_subquery())
_INSERT_MARKS = DONE.insert()


class Fence:
    """SQLite has one writer, so the epoch that a transaction reads after a write holds until it commits."""

    #: Tells our tables from others of their names on the same server.
    _schema = ""

    def inspect(self, connection: sa.Connection) -> None:
        """Called once, when the tables exist. Raise `ConfigError` if the fence would not hold."""

    @contextlib.contextmanager
    def keeping_books(
        self, connection: sa.Connection, shared: Collection[Slot], taken: Collection[Slot], *, by_force: bool
    ) -> Iterator[None]:
        """Lasts for a transaction of the store's own, which waits only briefly for a lock.

        Other transactions on the `taken` partitions end first: `by_force`, if waiting has failed before.
        """
        yield

    def end_abandoned(self, connection: sa.Connection) -> None:
        """After a wait for a lock on our own tables: end the idle transactions of earlier releases."""

    @contextlib.contextmanager
    def handling(self, connection: sa.Connection, slot: Slot, epoch: int) -> Iterator[None]:
        """Lasts for a handler's transaction, and past its end."""
        yield

    def mark(self, connection: sa.Connection, slot: Slot, epoch: int, offsets: list[int]) -> Any:
        """Insert the marks. Return what `is_intact` needs to know this transaction again."""
        columns = slot.columns
        connection.execute(_INSERT_MARKS, [{**columns, "done_offset": offset} for offset in offsets])
        return offsets[0]

    def is_intact(self, connection: sa.Connection, slot: Slot, epoch: int, receipt: Any) -> bool:
        """Just before the commit: whether it still holds the marks. Raise `Fenced` if it must not commit."""
        found: Any = self._last_look(connection, slot.columns | {"first": receipt}).first()
        if found is None or found[0] != epoch:
            raise fenced(slot)
        return bool(found[1] == receipt)

    def forget_marks(self, connection: sa.Connection, slot: Slot, before: int) -> None:
        connection.execute(DONE.delete().filter_by(**slot.columns).where(DONE.c.done_offset < before))

    def _last_look(self, connection: sa.Connection, values: dict[str, Any]) -> sa.CursorResult[Any]:
        return connection.execute(EPOCH_AND_MARK, values)

    def _digest(self, slot: Slot) -> bytes:
        """Names the partition's lock, so it must be the same in every release."""
        return hashlib.sha256("\0".join(map(str, (self._schema, *slot))).encode()).digest()


def name_of(connection: sa.Connection, table: sa.Table) -> str:
    """For SQL that is written out, which `schema_translate_map` does not reach."""
    schema = connection.schema_for_object(table)
    quote = connection.dialect.identifier_preparer.quote_schema
    return f"{quote(schema)}.{table.name}" if schema else table.name
