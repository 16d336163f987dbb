"""A PostgreSQL server of our own, on loopback."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.broker import HOST, free_ports, wait_until
from tests.support.child import Child


def programs():
    found = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")),
        *filter(None, [shutil.which("initdb")]),
    ]
    return Path(found[0]).parent if found else None


class Server:
    """Runs as a context manager. `url` is for SQLAlchemy."""

    def __enter__(self):
        [self._port] = free_ports(1)
        self._address = f"test@{HOST}:{self._port}/postgres"
        self.url = f"postgresql+psycopg://{self._address}"
        self._directory = tempfile.TemporaryDirectory(prefix="postgres-")
        self._how = {"cwd": self._directory.name, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # which it refuses to run as
            shutil.chown(self._directory.name, "nobody")
            self._how["user"] = "nobody"
        line = [programs() / "initdb", "-D", "data", "-U", "test", "-A", "trust", "--no-sync"]
        subprocess.run(line, check=True, **self._how)
        self.start()
        return self

    def __exit__(self, *exception):
        with self._directory:
            if not self._child.has_ended:
                self.crash()

    def start(self):
        line = [programs() / "postgres", "-D", "data", "-h", HOST, "-p", str(self._port), "-k", "", "-F"]
        self._child = Child(line, name="PostgreSQL", **self._how)
        wait_until(lambda: self._child.check_alive() or self._is_up(), 60)

    def crash(self):
        """End every connection at once. The next start recovers from the log."""
        self._child.stop(signal.SIGQUIT)

    def _is_up(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(f"postgresql://{self._address}"):
            return True
