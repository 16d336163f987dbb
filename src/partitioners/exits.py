"""Keeps this package's turn at exit, which is after every handler that was registered since its import.

Most of the package loads on first use. That may be later than a handler which still produces, or inside one.
"""

import atexit
import concurrent.futures.thread  # noqa: F401 - Python cannot import it once it has begun to exit
import contextlib
import logging  # noqa: F401 - so that its own handler, which closes the logs, runs after ours

_handlers = contextlib.ExitStack()
atexit.register(_handlers.close)
#: As `atexit.register`.
register = _handlers.callback
