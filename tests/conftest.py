import os
import signal
from contextlib import closing

import pytest
from hypothesis import settings

from partitioners import Producer
from tests.support.clients import FaultyCluster

pytest_plugins = ["tests.support.servers", "tests.support.selection"]

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test. {report.longrepr}"
    return report


@pytest.fixture
def cluster():
    """The embedded cluster, with 12 partitions in `orders`."""
    with closing(FaultyCluster(3)) as embedded:
        embedded.create_topic("orders", 12)
        yield embedded


@pytest.fixture
def connect(cluster):
    """Builds producers on the embedded cluster, and closes them afterwards."""
    producers = []

    def build(settings=None, kind=Producer):
        base = {"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "java", "log_level": 0}
        producers.append(kind(base | (settings or {})))
        return producers[-1]

    yield build
    for producer in producers:
        if len(producer):
            producer.purge()
        producer.close()
