"""The fixtures that tests of the consumer share."""

import pytest
import sqlalchemy as sa

from tests.support import mariadb, postgres
from tests.support.topic import Topic


@pytest.fixture
def new_topic(broker):
    made = []
    yield lambda partitions=1, **how: made.append(Topic(broker, partitions, **how)) or made[-1]
    for topic in made:
        topic.close()


@pytest.fixture(scope="session")
def postgres_url():
    if postgres.programs() is None:
        pytest.skip("needs PostgreSQL's server programs")
    with postgres.Server() as server:
        yield server.url


@pytest.fixture(scope="session")
def mariadb_url():
    if mariadb.program() is None:
        pytest.skip("needs MariaDB's server")
    with mariadb.server() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def engine(request, tmp_path):
    """A database with the table `effects`, which has no constraint that could hide a repeat.

    A test may also ask for "mariadb".
    """
    server = {"postgresql": "postgres_url", "mariadb": "mariadb_url"}.get(request.param)
    made = sa.create_engine(
        request.getfixturevalue(server) if server else f"sqlite:///{tmp_path}/db?timeout=60"
    )
    with made.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS effects (topic TEXT, number INTEGER)")

    def effects(topic):
        with made.connect() as connection:
            return list(
                connection.scalars(sa.text(f"SELECT number FROM effects WHERE topic = '{topic}' ORDER BY 1"))
            )

    made.effects = effects
    yield made
    made.dispose()
