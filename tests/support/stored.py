"""Uses a `SqlStore` as a consumer would, with no broker."""

import asyncio
import contextlib
import threading
import uuid
from concurrent.futures import Future

import pytest
import sqlalchemy as sa

from partitioners._native.send.backports import new_message
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.partition import Partition

SERVERS = pytest.mark.parametrize("engine", ["postgresql", "mariadb"], indirect=True)
EVERYWHERE = pytest.mark.parametrize("engine", ["sqlite", "postgresql", "mariadb"], indirect=True)
POSTGRESQL, MARIADB = (
    pytest.mark.parametrize("engine", [n], indirect=True) for n in ("postgresql", "mariadb")
)
ASYNC_DRIVERS = [
    ("postgresql", "postgresql+asyncpg"),
    ("mariadb", "mysql+aiomysql"),
    ("sqlite", "sqlite+aiosqlite"),
]
DRIVERS = [
    *(("postgresql", f"postgresql+{name}") for name in ("psycopg", "psycopg2", "pg8000", "asyncpg")),
    *(("mariadb", name) for name in ("mysql+pymysql", "mariadb+aiomysql")),
]


def new_name():
    return f"t{uuid.uuid4().hex[:12]}"


def in_thread(call):
    outcome = Future()

    def run():
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


class Owner:
    """Claims partition 0 of a topic, for the group of the same name."""

    def __init__(self, store, name):
        self.store, self.name = store, name
        claim = store.claim(name, name, 0, Checkpoint(0))
        self.finished, self.partition = (
            sorted(claim.finished),
            Partition(name, 0, claim.checkpoint, claim.finished),
        )
        self.partition.epoch = claim.epoch

    def handle(self, offsets, then=lambda connection: None):
        """Write a row in `effects` for each record. `then` gets a synchronous connection under any driver."""

        def write(connection, messages):
            for message in messages:
                connection.exec_driver_sql(f"INSERT INTO effects VALUES ('{self.name}', {message.offset()})")
            then(connection)

        given = self.name, self.partition, [new_message(offset=offset) for offset in offsets], None
        if isinstance(self.store.engine, sa.Engine):
            return self.store.handle(*given, lambda fresh, connection: write(connection, fresh))
        work = self.store.handle_async(*given, lambda fresh, connection: connection.run_sync(write, fresh))
        return asyncio.run_coroutine_threadsafe(work, self.store.loop).result()

    def save(self, offset):
        self.store.save(self.name, self.partition, Checkpoint(offset))

    @contextlib.contextmanager
    def held(self, offsets, then=lambda connection: None):
        """Stay inside a transaction until the block ends. Yield its outcome, which is there afterwards."""
        inside, release = threading.Event(), threading.Event()
        outcome = in_thread(lambda: self.handle(offsets, lambda c: (then(c), inside.set(), release.wait())))
        try:
            assert inside.wait(30), outcome.exception(0)
            yield outcome
        finally:
            release.set()
        outcome.exception(30)


class FirstRelease:
    """The statements of release 0.1.0's store, for the same partition as `Owner`."""

    def __init__(self, engine, name):
        self._engine, self._name = engine, name
        self._where = f"WHERE group_id = '{name}' AND topic = '{name}' AND part = 0"
        with engine.begin() as connection:
            connection.exec_driver_sql(f"UPDATE partitioners_progress_v1 SET epoch = epoch + 1 {self._where}")
        with engine.begin() as connection:
            marks = connection.exec_driver_sql(f"SELECT done_offset FROM partitioners_done_v1 {self._where}")
            self.finished = sorted(marks.scalars())

    def begin(self, offset, *, to_the_fence=False):
        """Return the connection, with its transaction still open."""
        connection, name = self._engine.connect(), self._name
        try:
            connection.exec_driver_sql(
                f"INSERT INTO partitioners_done_v1 VALUES ('{name}', '{name}', 0, {offset})"
            )
        except sa.exc.IntegrityError:
            connection.rollback()
            return connection
        connection.exec_driver_sql(f"INSERT INTO effects VALUES ('{name}', {offset})")
        if to_the_fence:
            connection.exec_driver_sql(f"SELECT epoch FROM partitioners_progress_v1 {self._where} FOR SHARE")
        return connection

    def handle(self, offset):
        with self.begin(offset) as connection:
            connection.commit()

    def save(self, offset):
        with self._engine.begin() as connection:
            connection.exec_driver_sql(
                f"UPDATE partitioners_progress_v1 SET next_offset = {offset} {self._where}"
            )
            connection.exec_driver_sql(
                f"DELETE FROM partitioners_done_v1 {self._where} AND done_offset < {offset}"
            )
