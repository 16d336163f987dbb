"""Sends records through the whole product while things go wrong, and fails at the first broken promise."""

import argparse
import contextlib
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.soak import ledger, member, plants, vitals, writer
from tests.soak.run import SoakNodes, soak, unmet


def report(site):
    minutes = (time.monotonic() - site.started) / 60
    print(f"\n{site.acknowledged:,} records in {minutes:.0f} minutes")
    by_kind = sum(diary.sent for diary in site.diaries.values())
    print(
        "Sent by " + ", ".join(f"{kind} {count:,}" for kind, count in zip(writer.KINDS, by_kind, strict=True))
    )
    handled = {
        group: int(site.handled[group].marks[1 : site.sent[topic].end].sum())
        for group, topic in member.GROUPS.items()
    }
    print("Handled by " + ", ".join(f"{group} {count:,}" for group, count in handled.items()))
    print(
        "Handled again by "
        + ", ".join(f"{group} {each.repeats.item():,}" for group, each in site.handled.items())
    )
    fates = sum(np.bincount(sent.fates[1 : sent.end], minlength=3) for sent in site.sent.values())
    print(f"Aborted: {fates[ledger.ABORTED]:,}. In doubt: {fates[ledger.IN_DOUBT]:,}")
    for count in ("late_rounds", "backfills_across_changes"):
        print(f"{count}: {sum(getattr(diary, count).item() for diary in site.diaries.values())}")
    print(f"The longest that a group's oldest record or a writer stood still: {site.longest_wait:.0f} s")
    print("; ".join(f"{event} {count}" for event, count in sorted(site.events.items())))
    print("In the second quarter and the last:")
    for name, samples in site.samples.items():
        trends = (
            f"{vital} {early:.0f}, {late:.0f}" for vital, (early, late) in vitals.trends(samples).items()
        )
        print(f"  {name}: {'; '.join(trends)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=float, default=1e8)
    parser.add_argument("--rate", type=float, default=100_000, help="records a second, on average")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument(
        "--patience", type=float, default=180, help="the seconds of no progress that are a stall"
    )
    parser.add_argument("--plant", choices=plants.PLANTS)
    parser.add_argument("--calm", dest="is_calm", action="store_true", help="let nothing go wrong")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"Seed {options.seed}. Logs are in {directory}, and stay there if it fails.", flush=True)
    with SoakNodes() as kafka:
        try:
            site = soak(kafka, directory, at_end=report, **vars(options))
        except AssertionError as failure:
            with contextlib.suppress(OSError):
                shutil.copytree(kafka.address["directory"], directory / "kafka")
            sys.exit(f"{failure}\nFailed. `make soak SEED={options.seed}` makes the same choices again.")
    if not options.is_calm and (missing := unmet(site)):
        sys.exit(f"It proves too little, since it never saw: {'; '.join(missing)}. Run it with more records.")
    print("None was lost, reordered or stored twice, and nothing crashed, stalled or grew.")
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
