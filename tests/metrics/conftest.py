import pytest
from prometheus_client import CollectorRegistry, generate_latest

from tests.support.consuming import new_topic  # noqa: F401
from tests.support.scraping import Scrape


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.fixture
def scrape(registry):
    return lambda: Scrape(generate_latest(registry))
