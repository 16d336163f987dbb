"""Beside Confluent's Parallel Consumer, in key order, each with as many handlers waiting at once.

Our threads meet its core module, and our tasks its Reactor one. Its JVM has been through the topic once.
"""

import asyncio
import subprocess
import time
from pathlib import Path

import pytest

from benchmarks.test_consumer import filled, ordered
from tests.support import java

PEER = Path(__file__).parent / "parallel_consumer"


def theirs(broker, topic, records, at_once, wait_ms, kind):
    # With the JVM's own defaults, which the tests' other Java programs trade for a quick start.
    line = ["java", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", java.classpath(PEER / "pom.xml")]
    line += map(str, [PEER / "Waits.java", broker.bootstrap, topic, records, at_once, wait_ms, kind])
    return float(subprocess.check_output(line, timeout=240))


def sleeps(_):
    time.sleep(0.005)


async def awaits(_):
    await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    ("handler", "wait_ms", "at_once", "records"),
    [(sleeps, 5, 32, 16_000), (awaits, 50, 1000, 40_000), (awaits, 50, 5000, 100_000)],
    ids=["32", "1000", "5000"],
)
def test_beside_parallel_consumer(race, broker, handler, wait_ms, at_once, records):
    topic = filled(broker, records, keys=records)
    kind = "reactor" if handler is awaits else "core"
    runs = {
        f"`OrderedConsumer`, a {wait_ms} ms handler, {at_once:,} at once": lambda: ordered(
            broker, topic, handler, records, workers=at_once
        ),
        f"Parallel Consumer 0.5.3.3, {kind}": lambda: theirs(broker, topic, records, at_once, wait_ms, kind),
    }
    race.run(runs, items=records, rounds=2, self_timed=True)
    race.compare(*runs)
