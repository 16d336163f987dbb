"""Whose fault a failure is, under each driver. `StoreUnavailable` and `RetryAfter` use no retries."""

import contextlib

import pytest
import sqlalchemy as sa

from partitioners import ConfigError
from partitioners.consumer import RetryAfter, SqlStore
from partitioners.consumer.errors import StoreUnavailable
from partitioners.consumer.event_loop import EventLoop
from tests.support.broker import free_ports
from tests.support.proxy import DelayingProxy
from tests.support.stored import DRIVERS, EVERYWHERE, POSTGRESQL, Owner, new_name

EACH_DRIVER = pytest.mark.parametrize(("engine", "driver"), DRIVERS, indirect=["engine"])


@pytest.fixture
def own():
    """Gives an `Owner` of a new topic, in the store at a URL."""
    with contextlib.ExitStack() as stack:

        def make(url):
            store, loop = SqlStore(url), stack.enter_context(contextlib.closing(EventLoop(None)))
            if isinstance(store.engine, sa.Engine):
                stack.callback(store.engine.dispose)
            stack.enter_context(store.running(loop.get))
            store.loop = loop.get()
            return Owner(store, new_name())

        yield make


def running(statement):
    return lambda connection: connection.exec_driver_sql(statement)


@EACH_DRIVER
def test_a_lost_server_is_an_outage_wherever_it_is_noticed(engine, driver, own):
    [port] = free_ports(1)
    with contextlib.ExitStack() as network:

        def mend():
            network.enter_context(DelayingProxy(port, engine.url.port))

        def swallow(connection):
            network.close()
            with contextlib.suppress(Exception):
                connection.exec_driver_sql("SELECT 1")

        mend()
        owner = own(engine.url.set(drivername=driver, port=port))
        in_the_handler = lambda connection: (network.close(), connection.exec_driver_sql("SELECT 1"))  # noqa: E731
        for cut in (in_the_handler, lambda _: network.close(), swallow):
            for call in (lambda: owner.handle([0], cut), lambda: owner.handle([0]), lambda: owner.save(0)):  # noqa: B023
                with pytest.raises(StoreUnavailable):
                    call()
            mend()
        owner.handle([0])
    assert engine.effects(owner.name) == [0]


@EACH_DRIVER
def test_a_read_only_server_is_an_outage_and_its_connections_are_dropped(engine, driver, own):
    owner = own(engine.url.set(drivername=driver))
    demoting = (
        "SET SESSION " + "CHARACTERISTICS AS " * (engine.name == "postgresql") + "TRANSACTION READ ONLY"
    )

    def demote_two_more(connection):
        with connection.engine.connect() as one, connection.engine.connect() as other:
            for each in (one, other):
                each.exec_driver_sql(demoting)
                each.commit()

    owner.handle([0], demote_two_more)
    with pytest.raises(StoreUnavailable, match=r"(?i)read.only"):
        owner.handle([1])
    owner.handle([1])
    assert engine.effects(owner.name) == [0, 1]


@EACH_DRIVER
def test_a_deadlock_asks_for_a_growing_pause_and_a_handlers_own_errors_are_its_own(engine, driver, own):
    owner, pauses = own(engine.url.set(drivername=driver)), []
    deadlock = running(
        "DO $$ BEGIN RAISE deadlock_detected; END $$"
        if engine.name == "postgresql"
        else "SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213"
    )

    def wrapped(connection):
        try:
            deadlock(connection)
        except sa.exc.DBAPIError as error:
            raise LookupError from error

    for handler in (deadlock, wrapped, deadlock, deadlock):
        with pytest.raises(RetryAfter) as asked:
            owner.handle([0], handler)
        pauses.append(asked.value.seconds)
    assert pauses == sorted(pauses)
    with pytest.raises(sa.exc.DBAPIError, match="no_such_column"):
        owner.handle([0], running("SELECT no_such_column FROM effects"))

    def call_another_service(_):
        raise ConnectionRefusedError

    with pytest.raises(ConnectionRefusedError):
        owner.handle([0], call_another_service)
    assert engine.effects(owner.name) == []


@pytest.mark.parametrize(("engine", "driver"), DRIVERS[:4], indirect=["engine"])
def test_a_handler_that_catches_an_integrity_error_is_told_to_use_a_savepoint(engine, driver, own):
    owner = own(engine.url.set(drivername=driver))
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE TABLE {owner.name} (id INTEGER UNIQUE)")
    repeat = running(f"INSERT INTO {owner.name} VALUES (1), (1)")

    def carelessly(connection):
        with contextlib.suppress(sa.exc.DBAPIError):
            repeat(connection)

    def as_advised(connection):
        with contextlib.suppress(sa.exc.DBAPIError), connection.begin_nested():
            repeat(connection)

    with pytest.raises(RuntimeError, match="savepoint"):
        owner.handle([0], carelessly)
    assert owner.store.marks(owner.name, owner.name, 0) == []
    owner.handle([0], as_advised)
    assert engine.effects(owner.name) == [0]


@POSTGRESQL
def test_a_real_failure_to_serialize_is_a_clash_and_a_deferred_constraint_is_the_handlers(engine):
    name = new_name()
    owner = Owner(SqlStore(engine.execution_options(isolation_level="SERIALIZABLE")), name)
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE TABLE {name} (id INTEGER UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    count = running(f"INSERT INTO {name} SELECT count(*) + 10 * txid_current() FROM {name}")
    with owner.held([0], count) as loser:
        owner.handle([1], count)
    assert isinstance(loser.exception(), RetryAfter)
    with pytest.raises(sa.exc.IntegrityError):
        owner.handle([0], running(f"INSERT INTO {name} VALUES (1), (1)"))
    assert engine.effects(name) == [1]


@EVERYWHERE
def test_writes_after_a_handlers_own_rollback_are_not_committed_without_the_mark(engine):
    owner = Owner(SqlStore(engine), new_name())
    write = running(f"INSERT INTO effects VALUES ('{owner.name}', 9)")
    with pytest.raises(RuntimeError, match="must not roll back"):
        owner.handle([0], lambda connection: (connection.rollback(), write(connection)))
    assert engine.effects(owner.name) == []


@pytest.mark.parametrize("password", ["s@ecret", "s@ec/ret", "s@ec?ret", "s@e@cret", "secret@"])
def test_a_password_with_a_bare_at_sign_is_refused_before_any_of_it_is_sent(password):
    with pytest.raises(ConfigError, match="as %40") as caught:
        SqlStore(f"postgresql+psycopg://app:{password}@127.0.0.1/shop")
    assert "ret" not in str(caught.value)


def test_an_at_sign_in_the_user_or_an_option_is_fine():
    address = "postgresql+asyncpg://app@corp:s%40ecret@127.0.0.1/shop?application_name=a@b"
    assert SqlStore(address).engine.url.password == "s@ecret"
