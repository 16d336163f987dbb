"""The fence on MariaDB and MySQL.

A transaction's last statement reads the epoch under a shared lock, which InnoDB keeps in memory, so a claim
waits only for commits. Meanwhile its connection holds a named lock, by which a successor finds and ends it.
"""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from partitioners.consumer.options import log
from partitioners.consumer.sql_errors import fenced
from partitioners.consumer.sql_fence import EPOCH, Fence, name_of
from partitioners.consumer.sql_tables import DONE, PROGRESS, SCHEMA, Slot
from partitioners.errors import ConfigError

_NAME = sa.func.concat(sa.bindparam("lock", type_=sa.Text), sa.func.connection_id())
_ENTER, _LEAVE = sa.select(sa.func.get_lock(_NAME, 0)), sa.select(sa.func.release_lock(_NAME))
_ENTER_AND_LOOK = _ENTER.add_columns(EPOCH.scalar_subquery())
_HOLDERS = sa.text(
    "SELECT id FROM information_schema.processlist"
    " WHERE id <> CONNECTION_ID() AND IS_USED_LOCK(CONCAT(:lock, id)) IS NOT NULL"
)
_WITHOUT_TRANSACTIONS = sa.text(
    "SELECT table_name, engine FROM information_schema.tables JOIN information_schema.engines USING (engine)"
    " WHERE table_schema = :schema AND (transactions <> 'YES' OR table_name IN :ours AND engine <> 'InnoDB')"
).bindparams(sa.bindparam("ours", list(SCHEMA.tables), expanding=True))
_SETTINGS = sa.text(
    "SHOW VARIABLES WHERE variable_name IN ('wsrep_on', 'tidb_snapshot', 'innodb_snapshot_isolation')"
)
_IN_SLOT = "group_id = :group_id AND topic = :topic AND part = :part"
_UNKNOWN_THREAD = 1094


class MysqlFence(Fence):
    def inspect(self, connection: sa.Connection) -> None:
        settings = {name: value for name, value in connection.execute(_SETTINGS)}  # noqa: C416
        if settings.get("wsrep_on") == "ON" or "tidb_snapshot" in settings:
            raise ConfigError(
                "SqlStore cannot fence on Galera or TiDB, where a shared lock does not stop every writer. "
                "Use a server with one primary"
            )
        self._schema = connection.schema_for_object(PROGRESS) or connection.dialect.default_schema_name or ""
        for table, engine in connection.execute(_WITHOUT_TRANSACTIONS, {"schema": self._schema}):
            cure = f"ALTER TABLE {table} ENGINE=InnoDB"
            if table in SCHEMA.tables:
                raise ConfigError(
                    f"SqlStore needs InnoDB's transactions, but {table} is {engine}. Run {cure}"
                )
            log.warning("%s is %s, so a handler's writes to it can repeat. Run %s", table, engine, cure)
        # With it on, a row that a checkpoint has changed since the handler's first read could not be locked.
        latest = "SET STATEMENT innodb_snapshot_isolation = OFF FOR " * (
            "innodb_snapshot_isolation" in settings
        )
        self._done = name_of(connection, DONE)
        self._locking_look = sa.text(
            f"{latest}SELECT epoch, (SELECT done_offset FROM {self._done} WHERE {_IN_SLOT}"
            " AND done_offset = :first LOCK IN SHARE MODE)"
            f" FROM {name_of(connection, PROGRESS)} WHERE {_IN_SLOT} LOCK IN SHARE MODE"
        )

    @contextlib.contextmanager
    def keeping_books(
        self, connection: sa.Connection, shared: Collection[Slot], taken: Collection[Slot], *, by_force: bool
    ) -> Iterator[None]:
        connection.execution_options(isolation_level="READ COMMITTED")  # which locks no gaps
        with contextlib.ExitStack() as stack:
            stack.callback(_undo, connection, sa.text("SET innodb_lock_wait_timeout = @partitioners_wait"))
            connection.exec_driver_sql(
                "SET @partitioners_wait = @@innodb_lock_wait_timeout, innodb_lock_wait_timeout = 1"
            )
            for slot in (*shared, *taken):
                stack.callback(_undo, connection, _LEAVE, self._lock(slot))
                connection.execute(_ENTER, self._lock(slot))
            for slot in taken:
                self._shut_out(connection, slot)
            yield

    def _shut_out(self, connection: sa.Connection, slot: Slot) -> None:
        if connection.scalar(_HOLDERS, self._lock(slot)) is None:
            return
        connection.exec_driver_sql("DO SLEEP(0.5)")  # it may be the earlier owner's last checkpoint
        for holder in connection.scalars(_HOLDERS, self._lock(slot)).all():
            try:
                connection.exec_driver_sql(f"KILL CONNECTION {int(holder)}")
            except DBAPIError as error:
                if error.orig is None or error.orig.args[:1] != (_UNKNOWN_THREAD,):
                    raise
            log.warning(
                "an earlier owner of %s had left a transaction open, so its connection %d was ended",
                slot,
                holder,
            )

    @contextlib.contextmanager
    def handling(self, connection: sa.Connection, slot: Slot, epoch: int) -> Iterator[None]:
        lock = self._lock(slot)
        try:
            if connection.execute(_ENTER_AND_LOOK, slot.columns | lock).one()[1] != epoch:
                raise fenced(slot)
            connection.rollback()  # so that the handler's snapshot begins with its own first read
            yield
        finally:
            _undo(connection, _LEAVE, lock)

    def forget_marks(self, connection: sa.Connection, slot: Slot, before: int) -> None:
        """Without the limit it would wait for the row after the last, which is a running handler's."""
        marks, values = f"FROM {self._done} WHERE {_IN_SLOT} AND done_offset < :before", {"before": before}
        if count := connection.scalar(sa.text(f"SELECT count(*) {marks}"), slot.columns | values):
            deleting = sa.text(f"DELETE {marks} ORDER BY group_id, topic, part, done_offset LIMIT :count")
            connection.execute(deleting, slot.columns | values | {"count": count})

    def _last_look(self, connection: sa.Connection, values: dict[str, Any]) -> sa.CursorResult[Any]:
        return connection.execute(self._locking_look, values)

    def _lock(self, slot: Slot) -> dict[str, Any]:
        return {"lock": f"partitioners:{self._digest(slot)[:12].hex()}:"}


def _undo(connection: sa.Connection, statement: sa.Executable, values: dict[str, Any] | None = None) -> None:
    """Locks and settings outlive a transaction, and must not go back to the pool."""
    if not (connection.closed or connection.invalidated):
        try:
            connection.rollback()
            connection.execute(statement, values)
        except Exception:
            connection.invalidate()
