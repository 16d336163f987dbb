"""A process's memory, threads and descriptors, and whether they stay flat."""

import os
import statistics
from pathlib import Path

#: How far the last quarter's median may be above the second's: by this factor, and this much more.
ALLOWED = {"memory": (1.15, 16), "threads": (1, 4), "descriptors": (1, 8)}


def sample(pid):
    """Memory is in MiB, and leaves out the ledger's mapped files."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return (
        int(status["RssAnon"].split()[0]) / 1024,
        int(status["Threads"]),
        len(os.listdir(f"/proc/{pid}/fd")),
    )


def trends(samples):
    """Return each vital's median in the second quarter of the samples, once all is warm, and in the last."""
    quarter = max(len(samples) // 4, 1)
    spans = samples[quarter : 2 * quarter] or samples, samples[-quarter:]
    return {
        name: tuple(statistics.median(each[position] for each in span) for span in spans)
        for position, name in enumerate(ALLOWED)
    }


def growing(samples):
    return {
        name: (early, late)
        for name, (early, late) in trends(samples).items()
        if late > early * ALLOWED[name][0] + ALLOWED[name][1]
    }
