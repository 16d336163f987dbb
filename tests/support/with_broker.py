"""SCRIPT: runs a Python script with the address of a new broker on loopback, for `make move`."""

import signal
import subprocess
import sys

from tests.support import java
from tests.support.broker import Broker


def main(script):
    if not java.available():
        sys.exit(
            "A broker needs a JDK (17 or later) and Maven on the PATH. Or name yours: BOOTSTRAP=host:9092"
        )
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    print("Starting Apache Kafka on loopback. The first time, Maven fetches it.", flush=True)
    try:
        with Broker() as broker:
            return subprocess.run([sys.executable, script, broker.bootstrap]).returncode
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
