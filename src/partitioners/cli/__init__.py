"""The `partitioners` command: argument parsing and display. The work is in `partitioners.analysis`."""

import signal
import sys
from importlib.util import find_spec

_EXTRA = ("click", "rich", "duckdb", "numpy", "pyarrow")


def main() -> int:
    if not all(map(find_spec, _EXTRA)):
        print(
            "The partitioners command needs its extra: pip install 'kafka-partitioners[cli]'", file=sys.stderr
        )
        return 2
    from partitioners.cli.commands import run

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that temporary files are removed
    return run(sys.argv[1:])
