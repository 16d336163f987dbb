"""One soak, from the first record to the verdict."""

from tests.soak import episodes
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


def soak(kafka, directory, *, is_calm=False, **options):
    with postgres.Server() as database, Site(kafka, database, directory, **options) as site:
        site.wait(10)
        for episode in episodes.episodes(site.seed):
            if site.acknowledged >= site.records:
                break
            site.wait(1) if is_calm else episode.play(site)
        site.finish()
    return site
