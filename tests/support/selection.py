"""A pytest plug-in: a seed chooses which cases of a matrix run, and every random choice within them."""

import random
import time
from collections import defaultdict

import pytest


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=1, help="for the cases of tests/guarantees")
    parser.addoption("--whole-matrix", action="store_true", help="run every case, in an order from the seed")
    parser.addoption("--until", type=float, help="start no test after this Unix time")


def pytest_collection_modifyitems(config, items):
    seed = config.getoption("seed")
    if config.getoption("whole_matrix"):
        random.Random(seed).shuffle(items)
        return
    alike = defaultdict(list)
    for item in items:
        if marker := item.get_closest_marker("matrix"):
            values = (item.callspec.params[name] for name in marker.args)
            names = (getattr(value, "__name__", value) for value in values)
            alike[(item.path.name, item.originalname, *names)].append(item)
    left_out = set()
    for combination, cases in alike.items():
        left_out |= set(cases) - {random.Random(f"{seed} {combination}").choice(cases)}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    until = item.config.getoption("until")
    if until and time.time() > until:
        pytest.exit("the time is up", pytest.ExitCode.TESTS_FAILED if item.session.testsfailed else 0)


@pytest.fixture
def chance(request):
    """Random numbers that depend only on the seed and the test."""
    seed = request.config.getoption("seed")
    print(f"To repeat: .venv/bin/pytest --whole-matrix --seed={seed} '{request.node.nodeid}'")
    return random.Random(f"{seed} {request.node.name}")
