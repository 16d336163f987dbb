"""Exactly once into a database: a record's effects and the mark that it is done commit together."""

import asyncio
import contextlib
import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from confluent_kafka import Message
from sqlalchemy.exc import DBAPIError, IntegrityError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from partitioners._native.rules.fields import Field
from partitioners.cluster import retry
from partitioners.cluster.topics import ids_differ
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import Fenced, Revoked, StoreUnavailable
from partitioners.consumer.partition import Partition
from partitioners.consumer.stores import Claim
from partitioners.errors import ConfigError

_PRUNE_EVERY = 60.0
_TRIES = 5
_CLASH_PATIENCE = 1.0
_TURN_WAIT = 2.0
_SCHEMA = sa.MetaData()


def _table(name: str, *columns: sa.Column[Any]) -> sa.Table:
    owner = (sa.Column(column, sa.String(255), primary_key=True) for column in ("group_id", "topic"))
    return sa.Table(f"partitioners_{name}_v1", _SCHEMA, *owner, *columns)


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


_PROGRESS = _table(
    "progress",
    _key("part", sa.Integer),
    sa.Column("topic_id", sa.String(32), nullable=False),  # empty if it is not known
    sa.Column("epoch", sa.BigInteger, nullable=False),
    sa.Column("next_offset", sa.BigInteger, nullable=False),
    sa.Column("checkpoint", sa.Text, nullable=False),
)
_DONE = _table("done", _key("part", sa.Integer), _key("done_offset", sa.BigInteger))
_LEADERS = _table(
    "leaders",
    _key("part", sa.Integer),
    # The claim that keeps this row. Under any other, as the first release's, it is out of date.
    sa.Column("epoch", sa.BigInteger, nullable=False),
    # No record that is done had a later one. It is -1 if that is not known.
    sa.Column("leader_epoch", sa.Integer, nullable=False),
)
_IDS = _table(
    "ids", _key("id_sha256", sa.String(64)), sa.Column("seen_at", sa.BigInteger, nullable=False, index=True)
)


class SqlStore:
    """Keeps a group's progress in the handler's own database, in four tables that it creates.

    `engine` is a SQLAlchemy engine or URL. The ids that `dedupe` saw are kept for `keep_ids`.
    """

    def __init__(
        self,
        engine: sa.Engine | str = "sqlite:///partitioners.db",
        *,
        keep_ids: timedelta = timedelta(days=7),
    ) -> None:
        self.engine = sa.create_engine(engine) if isinstance(engine, str) else engine
        if not isinstance(self.engine, sa.Engine):
            raise ConfigError("SqlStore takes a synchronous SQLAlchemy engine, or its URL")
        is_sqlite = self.engine.dialect.name == "sqlite"
        if is_sqlite and self.engine.url.database in (None, "", ":memory:"):
            raise ConfigError("SqlStore needs a SQLite file: a database in memory would forget what is done")
        with self.engine.connect() as connection, contextlib.suppress(NotImplementedError):
            if self.engine.dialect.detect_autocommit_setting(connection.connection.dbapi_connection):  # type: ignore[arg-type]
                raise ConfigError("SqlStore needs transactions, but this engine is set to AUTOCOMMIT")
        self._keep_ids, self._pruned_at = keep_ids.total_seconds(), -_PRUNE_EVERY
        # SQLite has one writer, and those who wait for it by polling can starve.
        self._turn = threading.Lock() if is_sqlite else None
        _retrying(DBAPIError, lambda: _SCHEMA.create_all(self.engine))  # others may be creating them too

    def check(self, *, is_async: bool, dedupes: bool) -> None:
        if is_async:
            raise ConfigError("an async handler would block its event loop on this store's engine")

    def running(
        self, loop: Callable[[], asyncio.AbstractEventLoop]
    ) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def checkpoints(self, group: str, topic: str, topic_id: str = "") -> dict[int, Checkpoint | None]:
        """A partition whose progress was in an earlier topic of this name has None."""
        with self._transaction() as connection:
            rows = connection.execute(_PROGRESS.select().filter_by(group_id=group, topic=topic)).all()
        return {
            row.part: None
            if ids_differ(row.topic_id, topic_id)
            else Checkpoint.decode(row.next_offset, row.checkpoint)
            for row in rows
        }

    def claim(self, group: str, topic: str, number: int, start: Checkpoint, topic_id: str = "") -> Claim:
        """Fence earlier owners. The checkpoint is `start` if the store has none."""
        place = {"group_id": group, "topic": topic, "part": number}

        def take() -> Any:
            with self._transaction() as connection:
                raised = _PROGRESS.update().filter_by(**place).values(epoch=_PROGRESS.c.epoch + 1)
                if not connection.execute(raised).rowcount:
                    connection.execute(
                        _PROGRESS.insert().values(**place, epoch=1, topic_id="", **_columns(start))
                    )
                own, changes = _PROGRESS.select().filter_by(**place), {"topic_id": topic_id}
                if ids_differ(connection.execute(own).one().topic_id, topic_id):
                    # The topic was deleted and made again, so what we stored is about other records.
                    for table in (_DONE, _LEADERS):
                        connection.execute(table.delete().filter_by(**place))
                    changes |= _columns(start)
                if topic_id:
                    connection.execute(_PROGRESS.update().filter_by(**place).values(changes))
                row = connection.execute(own).one()
                kept = sa.select(_LEADERS.c.leader_epoch).filter_by(**place, epoch=row.epoch - 1)
                leader_epoch = connection.scalar(kept.with_for_update())
                _start_leaders(connection, place, row.epoch, leader_epoch)
                return row, None if leader_epoch == -1 else leader_epoch

        row, leader_epoch = _retrying(IntegrityError, take)
        # In a transaction of its own, so that it sees whatever the earlier owner committed before the fence.
        with self._transaction() as connection:
            finished = list(connection.scalars(sa.select(_DONE.c.done_offset).filter_by(**place)))
        return Claim(row.epoch, Checkpoint.decode(row.next_offset, row.checkpoint), finished, leader_epoch)

    def handle(
        self,
        group: str,
        partition: Partition,
        messages: list[Message],
        dedupe: Field | None,
        handler: Callable[[list[Message], sa.Connection], None],
    ) -> None:
        """Mark the messages, and run the handler on those that are new, in one transaction."""
        place = _place(group, partition)
        ids = [None if dedupe is None else _id_of(message, dedupe) for message in messages]
        handlers_own: BaseException | None = None

        def run(fresh: list[Message], connection: sa.Connection) -> None:
            nonlocal handlers_own
            try:
                with _without_commits(connection):
                    handler(fresh, connection)
            except BaseException as error:
                handlers_own = (
                    None if isinstance(error, DBAPIError) and error.connection_invalidated else error
                )
                raise

        try:
            self._mark_and_run(place, partition, messages, ids, run)
        except (OperationalError, PoolTimeout) as error:
            if error is handlers_own:
                raise
            raise StoreUnavailable(str(getattr(error, "orig", error))) from error

    def _mark_and_run(
        self,
        place: dict[str, Any],
        partition: Partition,
        messages: list[Message],
        ids: list[str | None],
        run: Callable[[list[Message], sa.Connection], None],
    ) -> None:
        for attempt in range(_TRIES):
            with self._transaction(partition) as connection:
                if not partition.is_open:
                    raise Revoked
                try:
                    fresh = _mark(connection, place, messages, ids, look_first=attempt > 0)
                except IntegrityError:
                    if attempt == _TRIES - 1:
                        raise
                    connection.rollback()
                    continue
                if fresh:
                    run(fresh, connection)
                # Last, so that a handler which hangs cannot hold up a successor's claim. The shared lock
                # makes a claim wait for this commit.
                epoch = connection.scalar(
                    sa.select(_PROGRESS.c.epoch).filter_by(**place).with_for_update(read=True)
                )
                if epoch != partition.epoch:
                    raise Fenced(f"{partition} has been claimed by another consumer")
                leader_epoch = _raise_leader(connection, place, partition)
            partition.stored_leader_epoch = leader_epoch
            return

    def save(self, group: str, partition: Partition, checkpoint: Checkpoint) -> None:
        """Write a checkpoint, and forget the marks before it and the ids that are too old."""
        place = _place(group, partition)
        with self._transaction(partition) as connection:
            _advance(connection, place, partition, **_columns(checkpoint))
            _raise_leader(connection, place, partition)
            connection.execute(
                _DONE.delete().filter_by(**place).where(_DONE.c.done_offset < checkpoint.offset)
            )
        if time.monotonic() - self._pruned_at > _PRUNE_EVERY:
            self._pruned_at = time.monotonic()
            with self._transaction(partition) as connection:
                old = _IDS.c.seen_at < int(time.time() - self._keep_ids)
                connection.execute(_IDS.delete().filter_by(group_id=group).where(old))

    def restart(self, group: str, partition: Partition, start: Checkpoint, cut: int, topic_id: str) -> int:
        """Forget the offsets from `cut` on, which now stand for other records. Return our new epoch."""
        place, epoch = _place(group, partition), partition.epoch + 1
        with self._transaction() as connection:
            _advance(connection, place, partition, epoch=epoch, topic_id=topic_id, **_columns(start))
            connection.execute(_DONE.delete().filter_by(**place).where(_DONE.c.done_offset >= cut))
            _start_leaders(connection, place, epoch, None)
        return epoch

    @contextlib.contextmanager
    def _transaction(self, partition: Partition | None = None) -> Iterator[sa.Connection]:
        """A handler that hangs keeps SQLite's turn, so only the work of an open partition waits for ever."""
        with contextlib.ExitStack() as stack:
            if self._turn is not None:
                while not self._turn.acquire(timeout=_TURN_WAIT if partition else 10 * _TURN_WAIT):
                    if partition is None or not partition.is_open:
                        raise TimeoutError("a running handler still holds the SQLite database")
                stack.callback(self._turn.release)
            yield stack.enter_context(self.engine.begin())


def _mark(
    connection: sa.Connection,
    place: dict[str, Any],
    messages: list[Message],
    ids: list[str | None],
    look_first: bool,
) -> list[Message]:
    """Repeats are rare, so the first try just inserts. They are a resent id, or a commit unanswered."""
    offsets, owner = [message.offset() for message in messages], {k: place[k] for k in ("group_id", "topic")}
    done: set[int | None] = set()
    seen: set[str] = set()
    if look_first:
        marked, known = _DONE.c.done_offset, _IDS.c.id_sha256
        done.update(connection.scalars(sa.select(marked).filter_by(**place).where(marked.in_(offsets))))
        seen.update(
            connection.scalars(sa.select(known).filter_by(**owner).where(known.in_(list(filter(None, ids)))))
        )
    fresh, marks, new_ids = [], [], []
    for message, offset, digest in zip(messages, offsets, ids, strict=True):
        if offset not in done:
            marks.append({**place, "done_offset": offset})
            if digest not in seen:
                fresh.append(message)
                if digest is not None:
                    seen.add(digest)
                    new_ids.append({**owner, "id_sha256": digest, "seen_at": int(time.time())})
    for table, rows in ((_DONE, marks), (_IDS, new_ids)):
        if rows:
            connection.execute(table.insert(), rows)
    return fresh


def _start_leaders(
    connection: sa.Connection, place: dict[str, Any], epoch: int, leader_epoch: int | None
) -> None:
    connection.execute(_LEADERS.delete().filter_by(**place))
    known = -1 if leader_epoch is None else leader_epoch
    connection.execute(_LEADERS.insert().values(**place, epoch=epoch, leader_epoch=known))


def _raise_leader(connection: sa.Connection, place: dict[str, Any], partition: Partition) -> int | None:
    """Write the partition's leader epoch if it is new, and return it. The caller has checked its claim."""
    leader_epoch = partition.leader_epoch if partition.read_to >= partition.reached_at_start else None
    if leader_epoch is not None and leader_epoch != partition.stored_leader_epoch:
        lower = _LEADERS.update().filter_by(**place).where(_LEADERS.c.leader_epoch < leader_epoch)
        connection.execute(lower.values(leader_epoch=leader_epoch))
    return leader_epoch


def _advance(connection: sa.Connection, place: dict[str, Any], partition: Partition, **columns: Any) -> None:
    if not connection.execute(
        _PROGRESS.update().filter_by(**place, epoch=partition.epoch).values(columns)
    ).rowcount:
        raise Fenced(f"{partition} has been claimed by another consumer")


@contextlib.contextmanager
def _without_commits(connection: sa.Connection) -> Iterator[None]:
    def refuse(_: sa.Connection) -> None:
        connection.invalidate()
        raise RuntimeError(
            "a handler must not commit its connection: the store commits it, with the record's mark"
        )

    sa.event.listen(connection, "commit", refuse)
    try:
        yield
    finally:
        sa.event.remove(connection, "commit", refuse)


def _id_of(message: Message, field: Field) -> str:
    found = field.read(message.key(), message.value(), message.headers())
    if found is None:
        raise ValueError(f"this record lacks the field {field.name}, which holds its id")
    return hashlib.sha256(found).hexdigest()


def _place(group: str, partition: Partition) -> dict[str, Any]:
    return {"group_id": group, "topic": partition.topic, "part": partition.number}


def _columns(checkpoint: Checkpoint) -> dict[str, Any]:
    return {"next_offset": checkpoint.offset, "checkpoint": checkpoint.encode()}


def _retrying(clash: type[Exception], call: Callable[[], Any]) -> Any:
    return retry.retrying(call, _CLASH_PATIENCE, lambda error: isinstance(error, clash))
