"""`java` through the Java module, beside Kafka's own placement."""

from pathlib import Path

from benchmarks.workloads import uuid_keys
from tests.support import java

#: What two runs of the same code differ by.
NOISE = 1.05


def test_java_costs_no_more_than_kafkas_own(tmp_path, report):
    times = java.jmh(Path(__file__).with_name("ThroughSettings.java"), uuid_keys(10_000), tmp_path)
    ours, kafkas = times["ours"], times["kafkas"]
    report(f"\nSettingsPartitioner takes {ours:.1f} ns a key and Kafka's own {kafkas:.1f} (target: no more).")
    assert ours <= kafkas * NOISE
