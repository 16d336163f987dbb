"""Two owners of one partition, against real databases."""

import threading

import pytest
import sqlalchemy as sa

from partitioners import ConfigError
from partitioners.cluster import retry
from partitioners.consumer import SqlStore, sql_engines
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import Fenced, StoreUnavailable
from tests.support.stored import (
    EVERYWHERE,
    MARIADB,
    POSTGRESQL,
    SERVERS,
    FirstRelease,
    Owner,
    in_thread,
    new_name,
)

LEVELS = pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])


def at(engine, level):
    return SqlStore(engine.execution_options(isolation_level=level))


@EVERYWHERE
def test_a_successor_learns_what_is_done_and_the_earlier_owner_can_do_no_more(engine):
    name, store = new_name(), SqlStore(engine)
    first = Owner(store, name)
    first.handle([0, 1, 5])
    first.handle([1, 3])
    first.save(2)
    assert Owner(store, name).finished == [3, 5]
    for late in (lambda: first.handle([2]), lambda: first.save(6)):
        with pytest.raises(Fenced):
            late()
    assert (engine.effects(name), sorted(store.marks(name, name, 0))) == ([0, 1, 3, 5], [3, 5])


@SERVERS
def test_a_successor_ends_a_frozen_transaction_and_no_other(engine, caplog):
    name, other = new_name(), new_name()
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE TABLE {name} (total INTEGER)")
        connection.exec_driver_sql(f"INSERT INTO {name} VALUES (0)")

    def add(connection):
        connection.exec_driver_sql(f"UPDATE {name} SET total = total + 1")

    with (
        Owner(SqlStore(engine), name).held([0], add) as frozen,
        Owner(SqlStore(engine), other).held([0]) as well,
    ):
        Owner(SqlStore(engine), name).handle([0], add)
    assert (type(frozen.exception()), well.exception()) == (StoreUnavailable, None)
    assert (engine.effects(name), engine.effects(other)) == ([0], [0])
    assert f"an earlier owner of {name} [0] had left a transaction open" in caplog.text


@SERVERS
def test_a_successor_ends_a_frozen_checkpoint(engine):
    name, inside, release, view = new_name(), threading.Event(), threading.Event(), engine.execution_options()
    first = Owner(SqlStore(view), name)
    sa.event.listen(view, "commit", lambda _: (inside.set(), release.wait()))
    saving = in_thread(lambda: first.save(7))
    assert inside.wait(30)
    assert Owner(SqlStore(engine), name).partition.position == 0
    release.set()
    assert isinstance(saving.exception(30), StoreUnavailable)


@POSTGRESQL
def test_a_successor_that_may_not_end_a_frozen_transaction_says_what_to_grant(engine):
    name = new_name()
    first = Owner(SqlStore(engine), name)
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE ROLE {name} LOGIN IN ROLE pg_read_all_data, pg_write_all_data")
    lesser = SqlStore(sa.create_engine(engine.url.set(username=name), poolclass=sa.NullPool))
    with first.held([0]), pytest.raises(StoreUnavailable, match="grant them pg_signal_backend"):
        Owner(lesser, name)


@POSTGRESQL
def test_a_claim_gives_up_while_the_pool_is_empty_and_does_not_land_later(engine, monkeypatch):
    small = sa.create_engine(engine.url, pool_size=1, max_overflow=0)
    name, store = new_name(), SqlStore(small)
    first = Owner(store, name)
    with first.held([0]), monkeypatch.context() as patch:
        patch.setattr(sql_engines, "_PATIENCE", 0.1)
        with pytest.raises(StoreUnavailable, match="all of the pool's connections"):
            Owner(store, name)
    for thread in threading.enumerate():
        if thread.name == "partitioners-sql":
            thread.join(30)
    first.handle([1])
    assert engine.effects(name) == [0, 1]
    small.dispose()


@SERVERS
@LEVELS
def test_checkpoints_and_other_workers_neither_wait_for_a_handler_nor_abort_it(engine, level):
    name = new_name()
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE TABLE {name} (total INTEGER)")
    owner = Owner(at(engine, level), name)
    owner.handle([0, 1])
    with owner.held([2], lambda connection: connection.exec_driver_sql(f"SELECT * FROM {name}")) as slow:
        owner.partition.leader_epoch = 3
        owner.handle([3])
        owner.save(2)
    assert (slow.exception(), engine.effects(name)) == (None, [0, 1, 2, 3])
    assert Owner(owner.store, name).finished == [2, 3]


@POSTGRESQL
@LEVELS
def test_handlers_lock_no_row_of_ours_and_keep_their_own_lock_timeout(engine, level):
    name, seen = new_name(), []
    owner = Owner(at(engine, level), name)
    with owner.held([0]):
        owner.handle([1], lambda c: seen.append(c.exec_driver_sql("SHOW lock_timeout").scalar()))
    with engine.connect() as connection:
        locker = f"SELECT CAST(xmax AS text) FROM partitioners_progress_v1 WHERE topic = '{name}'"
        assert (connection.exec_driver_sql(locker).scalar(), seen) == ("0", ["0"])


@POSTGRESQL
@LEVELS
def test_a_snapshot_from_before_a_claim_does_not_pass_the_fence(engine, level):
    name, view = new_name(), engine.execution_options(isolation_level=level)
    first, takeovers = Owner(SqlStore(view), name), [1]

    @sa.event.listens_for(view, "before_cursor_execute")
    def freeze_after_the_snapshot(connection, cursor, statement, *_):
        if "INSERT INTO partitioners_done" in statement and takeovers and takeovers.pop():
            cursor.execute("SELECT 1")
            successor = FirstRelease(engine, name)
            successor.handle(0)
            successor.save(1)  # which deletes the mark

    with pytest.raises(Fenced):
        first.handle([0])
    assert engine.effects(name) == [0]


@SERVERS
@LEVELS
def test_the_first_release_takes_over_in_the_middle_of_a_batch(engine, level):
    name = new_name()
    owner = Owner(at(engine, level), name)
    owner.handle([0, 2])
    with owner.held([1, 3]):
        successor = FirstRelease(engine, name)
        again = in_thread(lambda: [successor.handle(offset) for offset in (1, 3)])
    again.result(30)
    assert (successor.finished, engine.effects(name)) == ([0, 2], [0, 1, 2, 3])


@POSTGRESQL
@pytest.mark.parametrize("to_the_fence", [False, True], ids=["in its handler", "at its commit"])
def test_a_frozen_consumer_of_the_first_release_is_ended_too(engine, to_the_fence):
    name, store = new_name(), SqlStore(engine)
    Owner(store, name)
    frozen = FirstRelease(engine, name).begin(0, to_the_fence=to_the_fence)

    def take_over():
        Owner(store, name).handle([0])
        return True

    assert retry.retrying(take_over, 30, lambda error: isinstance(error, StoreUnavailable))
    with pytest.raises(sa.exc.OperationalError):
        frozen.commit()
    assert engine.effects(name) == [0]


@POSTGRESQL
def test_its_tables_follow_the_engines_schema(engine):
    name = new_name()
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {name}")
    with Owner(SqlStore(engine), name).held([0]) as elsewhere:
        Owner(SqlStore(engine.execution_options(schema_translate_map={None: name})), name).handle([7])
    with engine.connect() as connection:
        marks = connection.exec_driver_sql(f"SELECT done_offset FROM {name}.partitioners_done_v1").all()
    assert (marks, elsewhere.exception()) == ([(7,)], None)


@pytest.fixture
def own_database(engine):
    name, root = new_name(), sa.create_engine(engine.url.set(username="root"), poolclass=sa.NullPool)
    with root.begin() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return sa.create_engine(root.url.set(database=name), poolclass=sa.NullPool)


@MARIADB
def test_names_that_differ_in_case_are_kept_apart_or_refused(own_database):
    store = SqlStore(own_database)
    claims = [store.claim(group, "t", 0, Checkpoint(at)) for group, at in (("books", 1), ("Books", 2))]
    assert [claim.checkpoint.offset for claim in claims] == [1, 2]
    with own_database.begin() as connection:  # as the first release made it
        connection.exec_driver_sql("DELETE FROM partitioners_progress_v1 WHERE group_id = 'Books'")
        connection.exec_driver_sql("ALTER TABLE partitioners_progress_v1 CONVERT TO CHARACTER SET latin1")
    with pytest.raises(ConfigError, match="COLLATE utf8mb4_bin"):
        SqlStore(own_database).claim("Books", "t", 0, Checkpoint(0))
    assert SqlStore(own_database).claim("books", "t", 0, Checkpoint(0)).epoch == 2


@MARIADB
def test_tables_with_no_transactions_are_refused_if_ours_and_reported_if_not(own_database, caplog):
    with own_database.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE totals (total INTEGER) ENGINE=MyISAM")
        SqlStore(own_database)
        assert "totals is MyISAM" in caplog.text
        connection.exec_driver_sql("DROP TABLE partitioners_done_v1")
        connection.exec_driver_sql("CREATE TABLE partitioners_done_v1 (part INTEGER) ENGINE=MyISAM")
    with pytest.raises(ConfigError, match="ALTER TABLE partitioners_done_v1 ENGINE=InnoDB"):
        SqlStore(own_database)


def test_an_unknown_database_is_refused(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/db")
    engine.dialect.name = "oracle"
    with pytest.raises(ConfigError, match="cannot fence an earlier owner on oracle"):
        SqlStore(engine)
