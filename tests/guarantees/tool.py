"""Runs the `partitioners` command."""

import contextlib
import io
import json
import sys
import tempfile

from partitioners.cli import commands
from tests.guarantees.writers import STABLE
from tests.support.child import Child

GROWTH_TOPIC = "partitioners-growth"


def run(settings, *arguments, status=0):
    """Return what it printed as JSON."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        ended_with = commands.run(_words(settings, arguments))
    assert ended_with == status, err.buffer.getvalue().decode()
    return json.loads(out.buffer.getvalue())


def grow(kafka, topic, count, login):
    result = run(login | STABLE, "grow", topic.name, "--to", count, "--yes")
    assert (result["grown"], result["recorded"]) == (True, True)
    kafka.wait_for_size(topic.name, count)
    topic.partitions = count


class Command(Child):
    """The command in a process of its own, which a test may kill."""

    def __init__(self, settings, *arguments):
        self._out, self._err = (tempfile.TemporaryFile("a+") for _ in range(2))  # noqa: SIM115
        self.words = _words(settings, arguments)
        line = [sys.executable, "-m", "partitioners", *self.words]
        name = f"partitioners {arguments[0]}"
        super().__init__(line, name=name, explain=self.said, stdout=self._out, stderr=self._err)

    def said(self):
        return _text_of(self._err) + _text_of(self._out)

    def printed(self):
        return _text_of(self._out)

    def result(self):
        """Wait for it to succeed, and return what it printed as JSON."""
        assert self.wait() == 0, self.said()
        return json.loads(self.printed())

    def __exit__(self, *exception):
        with self._out, self._err:
            self.end()


def _text_of(file):
    file.seek(0)
    return file.read()


def _words(settings, arguments):
    return [*map(str, arguments), "--json", *(f"-X{name}={value}" for name, value in settings.items())]
