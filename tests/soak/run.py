"""One soak, from the first record to the verdict."""

import contextlib

from tests.soak import episodes, member, troubles, writer
from tests.soak.site import Site
from tests.support import postgres
from tests.support.three_nodes import ThreeNodes


class SoakNodes(ThreeNodes):
    LISTENERS = ("PLAINTEXT",)

    def properties(self):
        # The tests' tiny index would roll a segment every few seconds.
        return super().properties() | {
            "log.index.size.max.bytes": 10 << 20,
            "auto.create.topics.enable": "false",
        }


def soak(kafka, directory, *, is_calm=False, at_end=lambda site: None, **options):
    with (
        postgres.Server() as database,
        Site(kafka, database, directory, **options) as site,
        contextlib.ExitStack() as end,
    ):
        end.callback(at_end, site)
        site.wait(10)
        if not is_calm:
            _warm_up(site)
        for episode in episodes.Script(site.seed):
            if site.acknowledged >= site.records:
                break
            site.wait(1) if is_calm else episode.play(site)
        site.finish()
    return site


def _warm_up(site):
    """A member opens a reader and some threads when it first brings a key back, which is no leak."""
    with contextlib.ExitStack() as failing:
        for group in member.PARKING:
            failing.enter_context(troubles.failing_keys(site, group, rank=20))
    site.wait(5)


def unmet(site):
    """Return what a run must have gone through for its verdict to count, and did not."""
    counts = {event: site.events[event] for event in (episodes.PARKED, episodes.OUTPUT, episodes.BEHIND)}
    counts |= {
        event: site.events[event] for event in ("apply: cut", "grow: cut", "balance: cut", "broker kill")
    }
    counts["a backfill across a change"] = sum(
        d.backfills_across_changes.item() for d in site.diaries.values()
    )
    counts |= zip(writer.KINDS, sum(diary.sent for diary in site.diaries.values()), strict=True)
    return [what for what, count in counts.items() if not count]
