"""The harness does not let a child's crash pass for the ending that the test gave it."""

import signal
import sys

import pytest

from tests.support.broker import wait_until
from tests.support.child import Child

CRASH = "import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.kill(os.getpid(), 11)"


@pytest.mark.parametrize(("script", "ending"), [(CRASH, "died of SIGSEGV"), ("pass", "exited with 0")])
@pytest.mark.parametrize("end", [Child.kill, Child.stop, Child.__exit__])
def test_a_child_that_had_already_ended(script, ending, end):
    child = Child([sys.executable, "-c", script])
    with pytest.raises(AssertionError, match=ending):
        wait_until(child.check_alive)
    with pytest.raises(AssertionError, match=ending):
        end(child)


def test_a_child_that_does_not_stop_cleanly():
    with pytest.raises(AssertionError, match="died of SIGTERM"):
        Child([sys.executable, "-c", "import signal; signal.pause()"]).stop(signal.SIGTERM)
