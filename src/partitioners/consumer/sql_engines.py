"""Lets the same blocking code use either kind of SQLAlchemy engine, and bounds a caller's wait for it."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent import futures
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.util import await_only, greenlet_spawn

from partitioners.consumer.errors import Revoked, StoreUnavailable
from partitioners.consumer.sql_errors import Trouble, trouble_of
from partitioners.errors import ConfigError

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

T = TypeVar("T")
#: How long a call of the store's own may take. A rebalance, or a stop, may be waiting for it.
_PATIENCE = 10.0
_TURN_WAIT, _DOOR_WAIT = 2.0, 1.0


class Blocking:
    """A synchronous engine."""

    def __init__(self, engine: sa.Engine) -> None:
        # A view of its own, so that our listener is not on the user's engine.
        self.engine = engine.execution_options()
        self._lent: set[sa.Connection] = set()
        sa.event.listen(self.engine, "commit", self._refuse_if_lent)
        # SQLite has one writer, and those who wait for it by polling can starve.
        self._has_turns, self._turn = engine.dialect.name == "sqlite", threading.Lock()
        self._door = threading.Lock()

    def call(self, work: Callable[[Callable[[], bool]], T], *, is_bounded: bool = True) -> T:
        """Run `work` elsewhere, and wait for it. It is given a way to ask if it is still waited for."""
        given_up = threading.Event()
        outcome = self._start(lambda: work(lambda: not given_up.is_set()))
        if futures.wait([outcome], _PATIENCE if is_bounded else None).done:
            return outcome.result()
        given_up.set()
        outcome.cancel()
        raise StoreUnavailable(
            f"the database gave no answer in {_PATIENCE:g} s, or handlers hold all of the pool's connections"
        )

    @contextlib.contextmanager
    def connect(self, is_wanted: Callable[[], bool], *, is_urgent: bool = False) -> Iterator[sa.Connection]:
        with contextlib.ExitStack() as stack:
            if self._has_turns:
                while not self._take_turn():
                    if not is_wanted():
                        raise Revoked
                stack.callback(self._end_turn)
            pool, connection = self.engine.pool, self._check_out(is_urgent)
            stack.callback(_close, connection)
            try:
                yield connection
            except Exception as error:
                # After a failover the pool is full of connections to the old primary.
                if trouble_of(error) is Trouble.READ_ONLY and not connection.closed:
                    connection.invalidate()
                    if self.engine.pool is pool:
                        self.engine.dispose()
                raise

    @contextlib.contextmanager
    def lending(self, connection: sa.Connection) -> Iterator[None]:
        """Meanwhile it cannot be committed."""
        self._lent.add(connection)
        try:
            yield
        finally:
            self._lent.discard(connection)

    def _refuse_if_lent(self, connection: sa.Connection) -> None:
        if connection in self._lent:
            connection.invalidate()
            raise RuntimeError(
                "a handler must not commit its connection: the store commits it, with the record's mark"
            )

    def _start(self, work: Callable[[], T]) -> "futures.Future[T]":
        outcome = futures.Future[T]()
        outcome.set_running_or_notify_cancel()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="partitioners-sql", daemon=True).start()
        return outcome

    def _check_out(self, is_urgent: bool) -> sa.Connection:
        """A busy worker would take back the connection that it returned, so it yields to an urgent caller."""
        with contextlib.ExitStack() as door:
            if self._door.acquire(timeout=_DOOR_WAIT):
                door.callback(self._door.release)
            if is_urgent:
                return self.engine.connect()
        return self.engine.connect()

    def _take_turn(self) -> bool:
        return self._turn.acquire(timeout=_TURN_WAIT)

    def _end_turn(self) -> None:
        self._turn.release()


class OnLoop(Blocking):
    """An `AsyncEngine`. The blocking code runs in a greenlet on the event loop, as under `run_sync`."""

    def __init__(self, engine: "AsyncEngine") -> None:
        from sqlalchemy.ext.asyncio import AsyncConnection  # which needs greenlet

        super().__init__(engine.sync_engine)
        self._wrap = functools.partial(AsyncConnection, engine)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._runs, self._counting = 0, threading.Lock()

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            raise StoreUnavailable("a store on an AsyncEngine works only while its consumer runs")
        return self._loop

    @contextlib.contextmanager
    def on(self, loop: asyncio.AbstractEventLoop) -> Iterator[None]:
        """A connection belongs to the loop that made it, so none is kept from one loop for another."""
        with self._counting:
            if self._runs and loop is not self._loop:
                raise ConfigError(
                    "an AsyncEngine serves one event loop. Give each consumer an engine and a store of its "
                    "own, or run them with serve() on one loop"
                )
            if not self._runs:
                self._loop, self._async_turn = loop, asyncio.Lock()
                self.call(lambda _: self._drop_foreign_connections())
            self._runs += 1
        try:
            yield
        finally:
            with self._counting:
                self._runs -= 1
                if not self._runs:
                    with contextlib.suppress(Exception):
                        self.call(lambda _: self.engine.dispose())
                    self._loop = None

    async def run(self, work: Callable[[], T]) -> T:
        return await greenlet_spawn(work)

    def blocking(self, handler: Callable[[T, Any], Awaitable[None]]) -> Callable[[T, sa.Connection], None]:
        """Return an `async` handler in the form that the work of `run` can call."""
        return lambda given, connection: await_only(handler(given, self._wrap(connection)))

    def _drop_foreign_connections(self) -> None:
        try:
            with self.engine.connect() as connection:
                connection.exec_driver_sql("SELECT 1")
        except Exception:
            self.engine.dispose(close=False)

    def _start(self, work: Callable[[], T]) -> "futures.Future[T]":
        return asyncio.run_coroutine_threadsafe(self.run(work), self.loop)

    def _check_out(self, is_urgent: bool) -> sa.Connection:
        return self.engine.connect()  # tasks are served in turn

    def _take_turn(self) -> bool:
        async def take() -> bool:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_TURN_WAIT):
                    return await self._async_turn.acquire()
            return False

        return await_only(take())

    def _end_turn(self) -> None:
        self._async_turn.release()


def _close(connection: sa.Connection) -> None:
    """A rollback fails on a dead connection, and that must not hide the error which led to it."""
    try:
        connection.close()
    except Exception:
        connection.invalidate()
        connection.close()
