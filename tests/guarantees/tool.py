"""Runs the `partitioners` command, and leaves a growth that only the command has recorded."""

import contextlib
import io
import json
import time

from partitioners.cli import commands
from tests.guarantees.writers import STABLE, Writer, finish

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


def grow_between_two_producers(kafka, topic, login):
    """Neither producer sees the count change, so there is no header. Returns what they sent."""
    writer = Writer(topic, "a", 3_600_000)
    writer.burst(10)
    writer.producer.close()
    grow(kafka, topic, 6, login)
    writer.restart()
    writer.burst(3)
    return finish([writer])


def slow_on_old_partitions(handled):
    """A handler under which a new partition's records overtake, unless the consumer holds them back."""

    def handler(message, connection=None):
        if message.partition() < STABLE["partitioner.base"]:
            time.sleep(0.01)
        handled.append((message.key().decode(), int(message.value())))

    return handler
