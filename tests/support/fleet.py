"""Many producers in a few processes. Each sends two keys at a steady pace, and times their delivery."""

import contextlib
import functools
import json
import multiprocessing
import sys
import time
from multiprocessing.connection import Connection

from partitioners import Producer
from tests.support.child import ROOT, Child, python_line

KEYS = MOVED, UNMOVED = "moved", "unmoved"
SECONDS_BETWEEN_RECORDS = 0.5
_PROCESSES, _SWEEP = 4, 0.01
_SEND, _STOP = "send", "stop"


class Fleet:
    """Entering starts the producers, one after another, and each delivers one record."""

    def __init__(self, size, topic, settings):
        self._job, self._links = (size // _PROCESSES, topic, settings), []
        self.seconds_to_first_record = []

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            self._children = []
            for _ in range(_PROCESSES):
                link, theirs = multiprocessing.Pipe()
                with theirs:
                    line = python_line(sys.modules[__name__], theirs.fileno(), *self._job)
                    self._children.append(
                        cleanup.enter_context(Child(line, cwd=ROOT, pass_fds=[theirs.fileno()]))
                    )
                self._links.append(link)
                self.seconds_to_first_record += link.recv()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        with self._cleanup:
            self._tell(_STOP)
            assert [child.wait() for child in self._children] == [0] * _PROCESSES

    @contextlib.contextmanager
    def sending(self):
        """Gives each key's seconds from `produce` to its report, which are there once the block has ended."""
        seconds = {key: [] for key in KEYS}
        self._tell(_SEND)
        try:
            yield seconds
        finally:
            self._tell(_STOP)
            for link in self._links:
                for key, found in link.recv().items():
                    seconds[key] += found

    def _tell(self, word):
        for link in self._links:
            link.send(word)


def _start(topic, settings):
    began, errors = time.perf_counter(), []
    producer = Producer(settings)
    producer.produce(topic, key=UNMOVED, on_delivery=lambda error, _: errors.append(error))
    producer.flush(60)
    assert errors == [None], errors
    return producer, time.perf_counter() - began


def _send_until_told(link, topic, producers):
    seconds = {key: [] for key in KEYS}

    def note(key, sent_at, error, _):
        assert error is None, error
        seconds[key].append(time.perf_counter() - sent_at)

    began, turn = time.perf_counter(), 0
    while not link.poll(_SWEEP):
        while began + turn * SECONDS_BETWEEN_RECORDS / len(producers) < time.perf_counter():
            for key in KEYS:
                report = functools.partial(note, key, time.perf_counter())
                producers[turn % len(producers)].produce(topic, key=key, on_delivery=report)
            turn += 1
        for producer in producers:
            producer.poll(0)
    link.recv()
    while any(map(len, producers)):
        for producer in producers:
            producer.poll(0)
        time.sleep(_SWEEP)
    return seconds


def main(descriptor, size, topic, settings):
    link = Connection(descriptor)
    producers, seconds = zip(*(_start(topic, settings) for _ in range(size)), strict=True)
    link.send(seconds)
    while link.recv() == _SEND:
        link.send(_send_until_told(link, topic, producers))
    for producer in producers:
        producer.close()


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
