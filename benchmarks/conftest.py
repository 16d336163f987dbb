"""Times contenders side by side, and prints one table of ratios.

Each benchmark is a race: every round runs all of its contenders, so a busy spell on the machine
slows them alike. pytest-benchmark drives the rounds and saves them; a ratio is the median of the
rounds' ratios. A race fails only under half its target, which is well outside noise. With --quick
there are fewer rounds, which is enough to hold the targets but not to quote.
"""

import gc
import statistics
import time

import pytest

from tests.conftest import pytest_runtest_makereport  # noqa: F401

pytest_plugins = ["tests.support.servers"]

ROWS = []
NOTES = []
_FEWEST_ROUNDS = 3  # whose median ignores one disturbed round


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run a fifth of each race's rounds")


class Race:
    def __init__(self, benchmark, is_quick):
        self._benchmark, self._is_quick = benchmark, is_quick
        self._seconds = {}
        self._fallen = []

    def run(self, contenders, *, items, rounds=25, between=lambda: None, self_timed=False):
        """`contenders` maps each name to a function that handles `items` items, or to (function, items).

        With `self_timed`, each function returns the seconds that count, and leaves out its own set-up.
        """
        entries = {
            name: entry if isinstance(entry, tuple) else (entry, items) for name, entry in contenders.items()
        }
        self._seconds = {name: [] for name in entries}
        order = list(entries)

        def one_round():
            order.append(order.pop(0))
            for name in order:
                function, count = entries[name]
                if not self_timed:
                    gc.disable()
                started = time.perf_counter()
                result = function()
                self._seconds[name].append((result if self_timed else time.perf_counter() - started) / count)
                gc.enable()
                between()

        if self._is_quick:
            rounds = max(rounds // 5, _FEWEST_ROUNDS)
        self._benchmark.pedantic(one_round, rounds=rounds, warmup_rounds=1)
        for seconds in self._seconds.values():
            del seconds[0]
        self._benchmark.extra_info["ns_per_item"] = {name: self.nanoseconds(name) for name in entries}

    def nanoseconds(self, name):
        return statistics.median(self._seconds[name]) * 1e9

    def compare(self, ours, peer, target=None, *, reached=None):
        """`reached` is for a target that is out of reach. The race then fails under half of that."""
        ratio = statistics.median(
            p / o for o, p in zip(self._seconds[ours], self._seconds[peer], strict=True)
        )
        ROWS.append((ours, peer, self.nanoseconds(ours), self.nanoseconds(peer), ratio, target))
        self._benchmark.extra_info.setdefault("ratios", []).append(
            {"ours": ours, "peer": peer, "ratio": ratio, "target": target}
        )
        if target and ratio < (reached or target) / 2:
            self._fallen.append(f"{ours} is {ratio:.2f}x as fast as {peer}; the target is {target}x")


@pytest.fixture
def race(benchmark, pytestconfig):
    contest = Race(benchmark, pytestconfig.getoption("quick"))
    yield contest
    assert not contest._fallen


@pytest.fixture
def report():
    """Prints a line under the table."""
    return NOTES.append


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write("\n| What | Against | ns | Its ns | Times as fast | Target |")
    write("| --- | --- | ---: | ---: | ---: | ---: |")
    for ours, peer, our_ns, peer_ns, ratio, target in ROWS:
        goal = f"{target:g}{'' if ratio >= target else ' (missed)'}" if target else ""
        write(f"| {ours} | {peer} | {our_ns:,.1f} | {peer_ns:,.1f} | {ratio:,.2f} | {goal} |")
    for line in NOTES:
        write(line)
