"""A child process whose exit status is always checked, so that a crash cannot pass for a kill."""

import json
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_PATIENCE = 60


def python_line(module, *job):
    """The command that runs one of the tests' modules from `ROOT`, with its job as JSON."""
    return [sys.executable, "-X", "faulthandler", "-m", module.__name__, json.dumps(job)]


class Child:
    """As a context manager it is killed at the end, and must have lived until then."""

    def __init__(self, line, *, name=None, explain=lambda: "", **how):
        self._name, self._explain = name or " ".join(map(str, line))[:200], explain
        self._process = subprocess.Popen(line, stdin=subprocess.DEVNULL, **how)
        self.pid = self._process.pid
        self.has_ended = False
        self.is_paused = False

    def check_alive(self):
        self._expect(None, self._process.poll())

    def is_over(self):
        return self._process.poll() is not None

    def pause(self):
        self.signal(signal.SIGSTOP)
        self.is_paused = True

    def resume(self):
        self.signal(signal.SIGCONT)
        self.is_paused = False

    def stop(self, how=signal.SIGTERM, status=0):
        try:
            self.signal(how)
            self._expect(status, self._process.wait(_PATIENCE))
        finally:
            self.end()

    def end(self):
        """Kill it, unless it has ended by itself."""
        self._process.kill()
        self._process.wait()
        self.has_ended = True

    def wait(self):
        """Return the status of a process that ends by itself."""
        status = self._process.wait(2 * _PATIENCE)
        self.has_ended = True
        return status

    def kill(self):
        self.stop(signal.SIGKILL, -signal.SIGKILL)

    def signal(self, number):
        self.check_alive()
        self._process.send_signal(number)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if not self.has_ended:
            self.kill()

    def _expect(self, expected, status):
        if status != expected:
            ending = f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
            raise AssertionError(f"{self._name} {ending}\n{self._explain()}")
