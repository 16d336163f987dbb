"""The fence on PostgreSQL, which locks no row.

Each transaction holds its partition's advisory lock, shared, and reads the epoch after it has that lock and
its marks. A claim takes the lock alone, and ends the backends that will not let go. The first release knows
no such lock, but its handlers meet our marks.
"""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from partitioners.consumer.errors import StoreUnavailable
from partitioners.consumer.options import log
from partitioners.consumer.sql_errors import described, fenced
from partitioners.consumer.sql_fence import EPOCH, Fence, name_of
from partitioners.consumer.sql_tables import DONE, PROGRESS, Slot, in_slot

# The top 16 bits of our locks' keys.
_OURS = 0x6B70
_KEY = sa.cast(sa.bindparam("key"), sa.BigInteger)


def _marking() -> sa.Executable:
    """One round trip takes the lock and inserts the marks, under a timeout that the handler does not keep."""
    timeout, local = sa.literal_column("'lock_timeout'", sa.Text), sa.true()
    held = sa.select(
        sa.func.current_setting(timeout).label("usual"),
        sa.func.set_config(timeout, sa.literal_column("'3s'"), local),
        sa.func.pg_advisory_xact_lock_shared(_KEY),
    ).cte("held")
    # Drivers convert a list item by item, which takes longer than the insert.
    offsets = sa.cast(sa.cast(sa.bindparam("offsets"), sa.Text), sa.ARRAY(sa.BigInteger))
    rows = (
        sa.select(*PROGRESS.primary_key, sa.func.unnest(offsets))
        .join_from(PROGRESS, held, sa.true())
        .where(in_slot(PROGRESS), PROGRESS.c.epoch == sa.bindparam("epoch"))
    )
    marked = DONE.insert().from_select(DONE.c.keys(), rows).returning(DONE.c.part).cte("marked")
    return sa.select(
        sa.func.count(),
        sa.func.txid_current(),
        sa.func.current_setting(sa.literal_column("'transaction_isolation'")),
        sa.func.set_config(timeout, sa.select(held.c.usual).scalar_subquery(), local),
    ).select_from(marked)


_MARK = _marking()
_LAST_LOOK = EPOCH.add_columns(sa.func.txid_current())
#: Whether no transaction has changed or locked the row, even one that the snapshot does not see.
_IS_UNTOUCHED = (
    sa.select(sa.literal_column("xmax = '0'", sa.Boolean)).select_from(PROGRESS).where(in_slot(PROGRESS))
)
_SHARE, _TAKE = (
    sa.select(f(_KEY)) for f in (sa.func.pg_advisory_xact_lock_shared, sa.func.pg_advisory_xact_lock)
)
_BE_BRIEF = sa.text(
    "SELECT set_config('lock_timeout', '500ms', true),"
    " set_config('idle_in_transaction_session_timeout', '10s', true)"
)
_LOCKS = """
    SELECT pid FROM pg_locks WHERE granted AND pid <> pg_backend_pid()
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
_HOLDERS = sa.text(f"""{_LOCKS} AND locktype = 'advisory' AND objsubid = 1
    AND (CAST(classid AS bigint) << 32 | CAST(objid AS bigint)) = :key""")
_ABANDONED = sa.text(f"""
    SELECT pid FROM pg_stat_activity WHERE usename = session_user
    AND state = 'idle in transaction' AND state_change < clock_timestamp() - interval '3 s'
    AND pid IN ({_LOCKS} AND mode = 'RowExclusiveLock'
        AND relation IN (to_regclass(:done), to_regclass(:progress)))
    AND pid NOT IN ({_LOCKS} AND locktype = 'advisory' AND CAST(classid AS bigint) >> 16 = {_OURS})""")
_SCHEMA = sa.text(
    "SELECT CAST(CAST(relnamespace AS regnamespace) AS text) FROM pg_class WHERE oid = to_regclass(:name)"
)


class PostgresqlFence(Fence):
    def inspect(self, connection: sa.Connection) -> None:
        self._schema = connection.execute(_SCHEMA, {"name": name_of(connection, PROGRESS)}).scalar_one()

    @contextlib.contextmanager
    def keeping_books(
        self, connection: sa.Connection, shared: Collection[Slot], taken: Collection[Slot], *, by_force: bool
    ) -> Iterator[None]:
        # At this level it takes no part in the conflicts of serializable handlers.
        connection.execution_options(isolation_level="READ COMMITTED").execute(_BE_BRIEF)
        if by_force:
            self.end_abandoned(connection)
        for slot in shared:
            connection.execute(_SHARE, {"key": self._key(slot)})
        for slot in taken:
            key = {"key": self._key(slot)}
            if by_force:
                _end(connection, connection.scalars(_HOLDERS, key).all(), f"an earlier owner of {slot}")
            connection.execute(_TAKE, key)
        yield

    def end_abandoned(self, connection: sa.Connection) -> None:
        names = {"done": name_of(connection, DONE), "progress": name_of(connection, PROGRESS)}
        _end(connection, connection.scalars(_ABANDONED, names).all(), "a consumer of an earlier release")

    def mark(self, connection: sa.Connection, slot: Slot, epoch: int, offsets: list[int]) -> Any:
        values = {"key": self._key(slot), "epoch": epoch, "offsets": "{" + str(offsets)[1:-1] + "}"}
        count, transaction, isolation, _ = connection.execute(_MARK, slot.columns | values).one()
        if not count:
            raise fenced(slot)
        # At higher levels the last look sees only the snapshot, which is older than the lock and the marks.
        if not isolation.startswith("read") and not connection.scalar(_IS_UNTOUCHED, slot.columns):
            with connection.begin_nested() as probe:  # it fails to serialize if the row has changed
                connection.execute(EPOCH.with_for_update(read=True), slot.columns)
                probe.rollback()
        return transaction

    def _last_look(self, connection: sa.Connection, values: dict[str, Any]) -> sa.CursorResult[Any]:
        # Reading the marks would make serializable workers conflict over the pages of their index.
        return connection.execute(_LAST_LOOK, values)

    def _key(self, slot: Slot) -> int:
        return _OURS << 48 | int.from_bytes(self._digest(slot)[:6])


def _end(connection: sa.Connection, backends: Collection[int], whose: str) -> None:
    for backend in backends:
        try:
            connection.execute(sa.select(sa.func.pg_terminate_backend(backend)))
        except DBAPIError as error:
            raise StoreUnavailable(
                f"{whose} has left a transaction open in backend {backend}, which could not be ended: "
                f"{described(error)}. Give the group's consumers one role, or grant them pg_signal_backend"
            ) from error
        log.warning("%s had left a transaction open, so its backend %d was ended", whose, backend)
