"""Exactly once into a database: a record's effects and the mark that it is done commit together."""

import asyncio
import contextlib
import math
import random
import re
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa
from confluent_kafka import Message
from sqlalchemy.exc import ArgumentError, DBAPIError

from partitioners._native.rules.fields import Field
from partitioners.cluster import retry
from partitioners.consumer import sql_progress as progress
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import Fenced, RetryAfter, Revoked, StoreUnavailable
from partitioners.consumer.partition import Partition
from partitioners.consumer.sql_engines import Blocking, OnLoop
from partitioners.consumer.sql_errors import Trouble, described, trouble_of
from partitioners.consumer.sql_fence import Fence
from partitioners.consumer.sql_handling import Clash, Handling
from partitioners.consumer.sql_mysql import MysqlFence
from partitioners.consumer.sql_postgresql import PostgresqlFence
from partitioners.consumer.sql_tables import PROGRESS, SCHEMA, Slot
from partitioners.consumer.stores import Claim
from partitioners.errors import ConfigError

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

T = TypeVar("T")
_FENCES = {"sqlite": Fence, "postgresql": PostgresqlFence, "mysql": MysqlFence, "mariadb": MysqlFence}
_PRUNE_EVERY, _PRUNE_FOR = 60.0, 1.0
_TRIES = 4
_STRAY_AT = re.compile(r"://[^:/]*:[^@]*@(?![^@]*\?\w+=)[^@]*@")
_FIRST_CLASH_PAUSE, _LONGEST_CLASH_PAUSE = 0.02, 5.0
_MOST_CLASHES_KEPT = 10_000
# Not the global one, which workers may all have seeded alike.
_random = random.SystemRandom()


class SqlStore:
    """Keeps a group's progress in the handler's own database, in four tables that it creates.

    `engine` is a SQLAlchemy engine or URL, and an `AsyncEngine` for an `async def` handler. The ids that
    `dedupe` saw are kept for `keep_ids`. With `must_exist`, a database that no store has used is refused.
    """

    def __init__(
        self,
        engine: "sa.Engine | AsyncEngine | sa.URL | str" = "sqlite:///partitioners.db",
        *,
        keep_ids: timedelta = timedelta(days=7),
        must_exist: bool = False,
    ) -> None:
        self.engine = _engine_at(engine) if isinstance(engine, str | sa.URL) else engine
        if not isinstance(getattr(self.engine, "sync_engine", self.engine), sa.Engine):
            raise ConfigError("SqlStore takes a SQLAlchemy Engine or AsyncEngine, or its URL")
        if (name := self.engine.dialect.name) not in _FENCES:
            raise ConfigError(
                f"SqlStore cannot fence an earlier owner on {name}. Use PostgreSQL, MariaDB, MySQL or SQLite"
            )
        url = self.engine.url
        if name == "sqlite" and (url.database in (None, "", ":memory:") or url.query.get("mode") == "memory"):
            raise ConfigError("SqlStore needs a SQLite file: a database in memory would forget what is done")
        self._fence, self._must_exist = _FENCES[name](), must_exist
        self._keep_ids, self._pruned_at = keep_ids.total_seconds(), dict[str, float]()
        #: How often each job, by its first offset, has lost to another transaction.
        self._clashes: dict[tuple[Slot, int | None], int] = {}
        self._access = Blocking(self.engine) if isinstance(self.engine, sa.Engine) else OnLoop(self.engine)
        if not isinstance(self._access, OnLoop):
            self._prepare()

    def check(self, *, is_async: bool, dedupes: bool) -> None:
        if is_async and not isinstance(self._access, OnLoop):
            raise ConfigError(
                "an async handler would block its event loop on a synchronous engine. Give SqlStore an "
                "AsyncEngine, from create_async_engine, or make the handler a plain function"
            )
        if not is_async and isinstance(self._access, OnLoop):
            raise ConfigError(
                "only an `async def` handler can use an AsyncEngine's connection. Declare it so, or give "
                "SqlStore a synchronous engine"
            )

    @contextlib.contextmanager
    def running(self, loop: Callable[[], asyncio.AbstractEventLoop]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if isinstance(self._access, OnLoop):
                stack.enter_context(self._access.on(loop()))
                self._access.call(lambda _: self._prepare())
            yield

    def checkpoints(self, group: str, topic: str, topic_id: str = "") -> dict[int, Checkpoint | None]:
        """A partition whose progress was in an earlier topic of this name has None."""
        return self._call(lambda connection: progress.checkpoints(connection, group, topic, topic_id))

    def marks(self, group: str, topic: str, number: int) -> list[int]:
        """Return the offsets that were done since the checkpoint."""
        return self._call(lambda connection: progress.marks(connection, Slot(group, topic, number)))

    def has_ids(self, group: str, topic: str) -> bool:
        return self._call(lambda connection: progress.has_ids(connection, group, topic))

    def claim(self, group: str, topic: str, number: int, start: Checkpoint, topic_id: str = "") -> Claim:
        """Fence earlier owners and end their transactions. With nothing stored, it begins at `start`."""
        slot = Slot(group, topic, number)
        return self._call(lambda connection: progress.claim(connection, slot, start, topic_id), taken=[slot])

    def handle(
        self,
        group: str,
        partition: Partition,
        messages: list[Message],
        dedupe: Field | None,
        handler: Callable[[list[Message], Any], None],
    ) -> None:
        """Mark the messages, and run the handler on those that are new, in one transaction."""
        if isinstance(self._access, OnLoop):  # as for a dead letter, whose sending would block the loop
            work = self.handle_async(
                group, partition, messages, dedupe, lambda *given: asyncio.to_thread(handler, *given)
            )
            return asyncio.run_coroutine_threadsafe(work, self._access.loop).result()
        self._handle(group, partition, messages, dedupe, handler)

    async def handle_async(
        self,
        group: str,
        partition: Partition,
        messages: list[Message],
        dedupe: Field | None,
        handler: Callable[[list[Message], Any], Awaitable[None]],
    ) -> None:
        assert isinstance(self._access, OnLoop)
        blocking = self._access.blocking(handler)
        await self._access.run(lambda: self._handle(group, partition, messages, dedupe, blocking))

    def save(self, group: str, partition: Partition, checkpoint: Checkpoint) -> None:
        """Write a checkpoint, and forget the marks before it and the ids that are too old."""
        slot = Slot(group, *partition.place)

        def write(connection: sa.Connection) -> None:
            self._fence.forget_marks(connection, slot, checkpoint.offset)
            progress.advance(connection, slot, partition.epoch, checkpoint)
            if (leader_epoch := _new_leader_epoch(partition)) is not None:
                progress.raise_leader(connection, slot, partition.epoch, leader_epoch)

        self._call(write, [slot], may_queue=lambda: partition.is_open)
        if time.monotonic() > self._pruned_at.get(group, -math.inf) + _PRUNE_EVERY:
            self._prune(slot)

    def restart(self, group: str, partition: Partition, start: Checkpoint, cut: int, topic_id: str) -> int:
        """Forget the offsets from `cut` on, which now stand for other records. Return our new epoch."""
        slot = Slot(group, *partition.place)

        def write(connection: sa.Connection) -> int:
            epoch = progress.raise_epoch(connection, slot, partition.epoch)
            progress.restart(connection, slot, epoch, start, cut, topic_id)
            return epoch

        return self._call(write, taken=[slot])

    def move(
        self,
        group: str,
        topic: str,
        starts: Mapping[int, Checkpoint],
        topic_id: str = "",
        *,
        keep_marks: bool = False,
        forget_ids: bool = False,
    ) -> None:
        """Put these partitions' progress elsewhere, all or none, and fence their owners."""
        slots = {Slot(group, topic, number): start for number, start in sorted(starts.items())}

        def write(connection: sa.Connection) -> None:
            for slot, start in slots.items():
                epoch = progress.claim(connection, slot, start, topic_id).epoch
                if keep_marks:
                    progress.advance(connection, slot, epoch, start)
                else:
                    progress.restart(connection, slot, epoch, start, 0, topic_id)
            if forget_ids:
                progress.forget_ids(connection, group, topic)

        self._call(write, taken=slots, is_bounded=False)

    def _prepare(self) -> None:
        with self._access.connect(lambda: True) as connection:
            with contextlib.suppress(NotImplementedError):
                if connection.dialect.detect_autocommit_setting(connection.connection.dbapi_connection):  # type: ignore[arg-type]
                    raise ConfigError("SqlStore needs transactions, but this engine is set to AUTOCOMMIT")
            schema = connection.schema_for_object(PROGRESS)
            if self._must_exist and not sa.inspect(connection).has_table(PROGRESS.name, schema):
                raise ConfigError(f"no SqlStore has used this database: it has no table {PROGRESS.name}")
            for tries_left in reversed(range(2 * len(SCHEMA.tables))):  # others may be creating them too
                try:
                    SCHEMA.create_all(connection)
                    connection.commit()
                    break
                except DBAPIError:
                    if not tries_left:
                        raise
                    connection.rollback()
            self._fence.inspect(connection)

    def _handle(
        self,
        group: str,
        partition: Partition,
        messages: list[Message],
        dedupe: Field | None,
        handler: Callable[[list[Message], sa.Connection], None],
    ) -> None:
        slot, access = Slot(group, *partition.place), self._access
        handling = Handling(self._fence, slot, partition.epoch, messages, dedupe)
        job = slot, messages[0].offset()
        clashes = self._clashes.pop(job, 0) + 1

        def call(fresh: list[Message]) -> None:
            with access.lending(connection):
                handler(fresh, connection)

        try:
            self._store_leader_epoch(slot, partition)
            with access.connect(lambda: partition.is_open) as connection:
                if not partition.is_open:
                    raise Revoked
                handling.run(connection, call)
        except Clash as clash:
            if len(self._clashes) > _MOST_CLASHES_KEPT:  # of partitions that have gone
                self._clashes.clear()
            self._clashes[job] = clashes
            pause = retry.pause(clashes, _LONGEST_CLASH_PAUSE, _FIRST_CLASH_PAUSE)
            raise RetryAfter(pause * _random.uniform(0.5, 1)) from clash.__cause__
        except (Fenced, Revoked, StoreUnavailable):
            raise
        except Exception as error:
            if handling.has_begun:
                raise
            raise StoreUnavailable(described(error)) from error

    def _store_leader_epoch(self, slot: Slot, partition: Partition) -> None:
        """Ahead of the handler's transaction, where workers would clash over the row."""
        if (leader_epoch := _new_leader_epoch(partition)) is not None:
            self._transact(
                lambda connection: progress.raise_leader(connection, slot, partition.epoch, leader_epoch),
                [slot],
                may_queue=lambda: partition.is_open,
            )
            partition.stored_leader_epoch = leader_epoch

    def _prune(self, slot: Slot) -> None:
        """A little at a time. The next checkpoint goes on with what is left."""
        started, before = time.monotonic(), int(time.time() - self._keep_ids)
        self._pruned_at[slot.group_id] = started
        while not self._call(
            lambda connection: progress.prune_ids(connection, slot.group_id, before), [slot]
        ):
            if time.monotonic() > started + _PRUNE_FOR:
                del self._pruned_at[slot.group_id]
                return

    def _call(
        self,
        work: Callable[[sa.Connection], T],
        shared: Collection[Slot] = (),
        taken: Collection[Slot] = (),
        *,
        is_bounded: bool = True,
        may_queue: Callable[[], bool] = lambda: True,
    ) -> T:
        """Run a transaction of the store's own, from any thread but the event loop's."""
        try:
            return self._access.call(
                lambda is_wanted: self._transact(
                    work, shared, taken, is_wanted=is_wanted, may_queue=may_queue
                ),
                is_bounded=is_bounded,
            )
        except (ConfigError, Fenced, StoreUnavailable):
            raise
        except Revoked:
            raise StoreUnavailable("a running handler still holds the SQLite database") from None
        except Exception as error:
            raise StoreUnavailable(described(error)) from error

    def _transact(
        self,
        work: Callable[[sa.Connection], T],
        shared: Collection[Slot] = (),
        taken: Collection[Slot] = (),
        *,
        is_wanted: Callable[[], bool] = lambda: True,
        may_queue: Callable[[], bool],
    ) -> T:
        """`may_queue` says whether to go on waiting for SQLite's turn, which a hung handler keeps."""
        tries = 0
        while True:
            try:
                with (
                    self._access.connect(lambda: is_wanted() and may_queue(), is_urgent=True) as connection,
                    self._fence.keeping_books(connection, shared, taken, by_force=tries > 0),
                ):
                    result = work(connection)
                    if not is_wanted():  # a late claim would fence whoever has the partition by now
                        raise Revoked
                    connection.commit()
                    return result
            except DBAPIError as error:
                tries, trouble = tries + 1, trouble_of(error)
                if trouble not in (Trouble.LOCKED, Trouble.CLASH, Trouble.DUPLICATE):
                    raise
                if tries == _TRIES:
                    raise StoreUnavailable(
                        f"another transaction holds the store's rows ({described(error)}). If this goes on, "
                        "end its connection"
                    ) from error


def _new_leader_epoch(partition: Partition) -> int | None:
    leader_epoch = partition.leader_epoch if partition.read_to >= partition.reached_at_start else None
    return None if leader_epoch == partition.stored_leader_epoch else leader_epoch


def _engine_at(address: sa.URL | str) -> "sa.Engine | AsyncEngine":
    try:
        url = sa.make_url(address)
    except (ArgumentError, ValueError):  # whose text may hold the password
        raise ConfigError("the store's URL must be like postgresql+psycopg://user@host/database") from None
    # The rest of such a password would be looked up as a host, and quoted in errors.
    if isinstance(address, str) and url.password is not None and _STRAY_AT.search(address):
        raise ConfigError("the store's URL has a second @. Write an @ in a password as %40")
    if not url.get_dialect().is_async:
        return sa.create_engine(url)
    from sqlalchemy.ext.asyncio import create_async_engine  # which needs greenlet

    return create_async_engine(url)
