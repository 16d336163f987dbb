"""Topics whose keys have moved, and a handler that shows whether a later group learned of it."""

import time

from tests.guarantees import tool
from tests.guarantees.writers import MANAGED, STABLE, Writer, finish
from tests.support.broker import wait_until


def grow_between_two_producers(kafka, topic, login):
    """Neither producer sees the count change, so there is no header. Returns what they sent."""
    writer = Writer(topic, "a", 3_600_000)
    writer.burst(10)
    writer.producer.close()
    tool.grow(kafka, topic, 6, login)
    writer.restart()
    writer.burst(3)
    return finish([writer])


def change_under_a_managed_producer(topic, *, producer, command):
    """Both arguments are logins. The topic grows to 6, and the result is what was sent."""
    tool.run(command | STABLE, "apply", topic.name, "--yes")
    writer = Writer(topic, "a", 500, producer, rule=MANAGED)
    writer.burst(10)
    assert writer.producer.flush(30) == 0
    tool.run(command, "grow", topic.name, "--to", 6, "--yes")
    wait_until(lambda: writer.knows(6))
    writer.burst(3)
    return finish([writer])


def slow_on_old_partitions(handled):
    """A handler under which a new partition's records overtake, unless the consumer holds them back."""

    def handler(message, connection=None):
        if message.partition() < STABLE["partitioner.base"]:
            time.sleep(0.01)
        handled.append((message.key().decode(), int(message.value())))

    return handler
