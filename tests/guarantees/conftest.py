import pytest
import sqlalchemy as sa

from tests.support.consuming import engine, new_topic, postgres_url  # noqa: F401


@pytest.fixture
def broker(request):
    """Three nodes: the test's own if it asks for `own_nodes`, or else the shared ones."""
    return request.getfixturevalue("own_nodes" if "own_nodes" in request.fixturenames else "shared_nodes")


@pytest.fixture(params=["offsets", "store"])
def store(request):
    """Runs a test without a store, and with one in PostgreSQL."""
    if request.param == "offsets":
        yield None
        return
    made = sa.create_engine(request.getfixturevalue("postgres_url"))
    yield made
    made.dispose()
