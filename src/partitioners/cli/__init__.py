"""The `partitioners` command: argument parsing and display. The work is in `partitioners.analysis`."""

import signal
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from partitioners import lazy

_EXTRA = ("click", "rich", "duckdb", "numpy", "pyarrow")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The modules that print load when they first do, so that `--help` and `which` need no DuckDB."""
        if name not in ("display", "moving_reports", "reports", "which_report"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return lazy.module(f"{__name__}.{name}")


def main() -> int:
    if not all(map(find_spec, _EXTRA)):
        print(
            "The partitioners command needs its extra: pip install 'kafka-partitioners[cli]'", file=sys.stderr
        )
        return 2
    from partitioners.cli.commands import run

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that temporary files are removed
    return run(sys.argv[1:])
