"""A MariaDB server of our own, on loopback."""

import contextlib
import getpass
import shutil
import subprocess
import tempfile

import pymysql

from tests.support.broker import HOST, free_ports, wait_until
from tests.support.child import Child


def program():
    return shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")


@contextlib.contextmanager
def server():
    """Yield the SQLAlchemy URL of a user with rights on one database. `root` has no password."""
    [port] = free_ports(1)
    with tempfile.TemporaryDirectory(prefix="mariadb-") as directory:
        how = {"cwd": directory, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        common = ["--no-defaults", f"--datadir={directory}/data", f"--user={getpass.getuser()}"]
        common += ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"]
        install = [
            "mariadb-install-db",
            *common,
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
        ]
        subprocess.run(install, check=True, **how)
        line = [
            program(),
            *common,
            f"--bind-address={HOST}",
            f"--port={port}",
            f"--socket={directory}/socket",
        ]
        # The default from 11.6 on, and the harder case.
        line.append("--loose-innodb-snapshot-isolation=ON")

        def connect():
            with contextlib.suppress(pymysql.OperationalError):
                return pymysql.connect(host=HOST, port=port, user="root")

        child = Child(line, name="MariaDB", **how)
        try:
            with wait_until(lambda: child.check_alive() or connect()) as root, root.cursor() as cursor:
                for statement in ("CREATE DATABASE shop", "CREATE USER test", "GRANT ALL ON shop.* TO test"):
                    cursor.execute(statement)
            yield f"mysql+pymysql://test@{HOST}:{port}/shop"
        finally:
            child.kill()
