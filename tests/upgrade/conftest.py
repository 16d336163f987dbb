import contextlib

import pytest

from tests.support.consuming import engine, new_topic, postgres_url  # noqa: F401
from tests.upgrade.releases import Process


@pytest.fixture
def start():
    """Starts a process of the given release, and kills it afterwards."""
    with contextlib.ExitStack() as stack:
        yield lambda release: stack.enter_context(Process(release))
