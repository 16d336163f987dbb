"""The soak's checks must be able to fail."""

import numpy as np
import pytest

from tests.soak import ledger, plants, vitals
from tests.soak.run import SoakNodes, soak
from tests.support import java


@pytest.fixture
def sent(tmp_path):
    topic = ledger.Sent(tmp_path, "orders")
    topic.allow(10**6)
    return topic


def send(sent, fate=ledger.ACKNOWLEDGED):
    with sent.round(0, 3000, seed=1) as records:
        sent.settle(0, records, fate)
    return records


def test_each_record_names_its_keys_last_acknowledged_one(sent):
    first, _, _, last = (send(sent, fate) for fate in (1, ledger.ABORTED, ledger.IN_DOUBT, 1))
    latest = {}
    for number, earlier, rank in np.concatenate([first, last]).tolist():
        assert earlier == latest.get(rank, 0)
        latest[rank] = number


def test_handlers_and_stores_are_judged(sent, tmp_path):
    records, aborted = send(sent), send(sent, ledger.ABORTED)
    later = np.flatnonzero(records[:, 1])[0]

    def judged(*parts):
        return set(ledger.faults_of_effects(sent, np.concatenate(parts).tobytes(), in_order=True))

    assert judged(records) == set()
    assert judged(records[:-1]) == {"lost"}
    assert judged(records, records[:1]) == {"repeated"}
    assert judged(records, aborted[:1]) == {"aborted, yet handled"}
    assert judged(records[later:], records[:later]) == {"out of order"}

    good, bad = (ledger.Handled(tmp_path, name) for name in ("good", "bad"))
    good.take(records.tobytes())
    bad.take(records[later : later + 1].tobytes())
    assert (good.overtaken(), good.waiting(sent).sum()) == ([], 0)
    assert (len(bad.overtaken()), bad.waiting(sent).sum()) == (1, len(records) - 1)


def test_a_steady_rise_is_a_leak_and_a_warm_up_is_not():
    assert vitals.growing([(min(50 + 9 * turn, 200), 20, 30) for turn in range(100)]) == {}
    assert set(vitals.growing([(50 + turn, 20 + turn, 30 + turn) for turn in range(100)])) == set(
        vitals.ALLOWED
    )


@pytest.fixture(scope="module")
def nodes():
    if not java.available():
        pytest.skip("needs a JDK and Maven")
    with SoakNodes() as kafka:
        yield kafka


@pytest.mark.slow
@pytest.mark.parametrize("plant", plants.PLANTS)
def test_a_planted_fault_fails_the_soak(nodes, tmp_path, plant):
    nodes.reset()
    with pytest.raises(AssertionError, match=plants.PLANTS[plant][-1]):
        soak(nodes, tmp_path, is_calm=True, seed=1, records=600_000, rate=30_000, patience=30, plant=plant)
