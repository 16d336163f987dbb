"""A pytest plug-in: the fixtures that give a test real Kafka, shared or to itself."""

import pytest

from tests.support import java, sharing
from tests.support.broker import Broker
from tests.support.three_nodes import ThreeNodes

_LENDER = pytest.StashKey[str]()


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        config.stash[_LENDER] = config.workerinput["lender"]
    else:
        lender = sharing.Lender()
        config.stash[_LENDER] = lender.address
        config.add_cleanup(lender.close)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["lender"] = node.config.stash[_LENDER]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    # One process runs all the tests that break nodes, so that they need only one set of them.
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            if "own_nodes" in item.fixturenames:
                item.add_marker(pytest.mark.xdist_group("own_nodes"))


@pytest.fixture(scope="session")
def jdk():
    if not java.available():
        pytest.skip("the real broker needs a JDK and Maven")


@pytest.fixture(scope="session")
def shared_broker(jdk, pytestconfig):
    return sharing.borrow(Broker, pytestconfig.stash[_LENDER])


@pytest.fixture
def broker(jdk, request):
    """One node, which other tests use at the same time unless this one is marked `own_broker`."""
    if request.node.get_closest_marker("own_broker"):
        with Broker() as own:
            yield own
    else:
        yield request.getfixturevalue("shared_broker")


@pytest.fixture(scope="session")
def shared_nodes(jdk, pytestconfig):
    """Three nodes, which other tests use at the same time."""
    return sharing.borrow(ThreeNodes, pytestconfig.stash[_LENDER])


@pytest.fixture(scope="session")
def _breakable_nodes(jdk):
    with ThreeNodes() as nodes:
        yield nodes


@pytest.fixture
def own_nodes(_breakable_nodes):
    """Three healthy nodes with no topic of a user's, which the test may break."""
    _breakable_nodes.reset()
    return _breakable_nodes
