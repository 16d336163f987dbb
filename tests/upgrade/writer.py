from types import SimpleNamespace

from tests.upgrade import jobs

NEVER = 3_600_000


class Writer:
    """A `guarantees.writers.Writer` in the process of some release."""

    def __init__(self, process, topic, name, refresh_ms=200, **options):
        self._call = process.call
        where = SimpleNamespace(name=topic.name, servers=topic.servers)
        self._call(jobs.open_writer, where, name, refresh_ms, **options)

    def burst(self, rounds=1):
        self._call(jobs.burst, rounds)

    def knows(self, count):
        return self._call(jobs.knows, count)

    def finish(self):
        """Deliver everything, and return each key's numbers."""
        return self._call(jobs.close_writer)
