"""Finding writers from keys and their partitions alone."""

import numpy as np
import pyarrow as pa

from partitioners.analysis.writers import find_writers


def test_an_empty_key_on_a_late_partition_is_no_evidence_of_an_earlier_count():
    assert find_writers(pa.array([b""]), np.array([5]), 6, {}) == []
