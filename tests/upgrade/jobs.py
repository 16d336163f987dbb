"""What a `releases.Process` is asked to do. It uses only what the first release offered too."""

import pickle
import threading
import time

from partitioners import Producer, consumer, create
from partitioners.strategies.registry import BUILT_IN
from tests.guarantees import writers
from tests.support import ledger

_writer = None


def strategy_names():
    return set(BUILT_IN)


def place(settings, records, count):
    """Return each record's partition, or None where it is refused."""
    strategy, placed = create(settings), []
    for key, value, headers in records:
        try:
            placed.append(strategy.partition(key, count, value=value, headers=headers))
        except ValueError:
            placed.append(None)
    return placed


def place_many(settings, keys, count):
    return list(create(settings).partition_many(keys, count))


def pickled(settings):
    return pickle.dumps(create(settings))


def send(servers, topic, records):
    """Each is a key and a number, which is its value and its id."""
    with Producer(servers | {"partitioner": "java"}) as producer:
        for key, number in records:
            producer.produce(topic, str(number), key, headers={"id": str(number)})


def consume(config, topic, *, failing=(), until=None, stops=True, url=None, **options):
    """Return the keys and numbers that were handled, by the topic's end or once there are `until` of them.

    The handler raises for the keys in `failing`. Unless it `stops`, the consumer is left running.
    """
    handled = []

    def handle(message, connection=None):
        if message.key().decode() in failing:
            raise LookupError("no such account")
        if connection is not None:
            ledger.write(connection, config["group.id"], [message])
        handled.append((message.key().decode(), int(message.value())))

    options = {"retries": 1000, "backoff": 30, "store": url and consumer.SqlStore(url)} | options
    member = consumer.OrderedConsumer(config, [topic], handle, **options)
    if until is None:
        member.run(until_end=True)
        return handled
    running = threading.Thread(target=member.run, daemon=True)
    running.start()
    while member.stats()["handled"] < until:
        assert running.is_alive()
        time.sleep(0.02)
    if stops:
        member.stop()
        running.join()
    return handled


def grow(settings, topic, count):
    try:
        from partitioners.admin import grow, plan_growth
    except ModuleNotFoundError:  # the first release
        from partitioners.analysis import grow, plan_growth

    grow(plan_growth(topic, count, settings), settings)


def open_writer(*arguments, sent=(), **options):
    """The process has one writer, which goes on from what another has `sent`."""
    global _writer
    _writer = writers.Writer(*arguments, **options)
    _writer.sent.update(sent)


def burst(rounds):
    _writer.burst(rounds)


def knows(count):
    return _writer.knows(count)


def close_writer():
    return writers.finish([_writer])
