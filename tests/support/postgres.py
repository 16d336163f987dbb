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


@contextlib.contextmanager
def server():
    """Yield its SQLAlchemy URL."""
    [port] = free_ports(1)
    with tempfile.TemporaryDirectory(prefix="postgres-") as directory:
        how = {"cwd": directory, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # which it refuses to run as
            shutil.chown(directory, "nobody")
            how["user"] = "nobody"
        subprocess.run(
            [programs() / "initdb", "-D", "data", "-U", "test", "-A", "trust", "--no-sync"], check=True, **how
        )
        line = [programs() / "postgres", "-D", "data", "-h", HOST, "-p", str(port), "-k", "", "-F"]
        address = f"test@{HOST}:{port}/postgres"

        def is_up():
            with contextlib.suppress(psycopg.OperationalError), psycopg.connect(f"postgresql://{address}"):
                return True

        child = Child(line, name="PostgreSQL", **how)
        try:
            wait_until(lambda: child.check_alive() or is_up())
            yield f"postgresql+psycopg://{address}"
        finally:
            child.stop(signal.SIGQUIT)
