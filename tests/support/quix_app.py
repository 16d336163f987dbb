"""A stateful Quix Streams application. It numbers each user's visits, and writes them to two topics."""

import json
import sys

from quixstreams import Application

import partitioners


def number(visit, state):
    state.set("visits", visits := state.get("visits", 0) + 1)
    return {"number": visits}


def run(bootstrap, name, guarantee, state_dir, settings, records):
    if settings is not None:
        partitioners.install(settings)
    app = Application(
        bootstrap,
        consumer_group=name,
        auto_offset_reset="earliest",
        processing_guarantee=guarantee,
        state_dir=state_dir,
        commit_interval=0.2,
        loglevel="WARNING",
    )
    visits = app.dataframe(app.topic(f"{name}.visits")).group_by("user").apply(number, stateful=True)
    visits.to_topic(app.topic(f"{name}.named"))
    visits.to_topic(app.topic(f"{name}.other"))
    app.run(count=records, timeout=120)


if __name__ == "__main__":
    run(**json.loads(sys.argv[1]))
