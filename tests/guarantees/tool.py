"""Runs the `partitioners` command."""

import contextlib
import io
import json

from partitioners.cli import commands
from tests.guarantees.writers import STABLE

GROWTH_TOPIC = "partitioners-growth"


def run(settings, *arguments, status=0):
    """Return what it printed as JSON."""
    pairs = [f"-X{name}={value}" for name, value in settings.items()]
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        ended_with = commands.run([*map(str, arguments), "--json", *pairs])
    assert ended_with == status, err.buffer.getvalue().decode()
    return json.loads(out.buffer.getvalue())


def grow(kafka, topic, count, login):
    result = run(login | STABLE, "grow", topic.name, "--to", count, "--yes")
    assert (result["grown"], result["recorded"]) == (True, True)
    kafka.wait_for_size(topic.name, count)
    topic.partitions = count
