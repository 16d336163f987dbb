"""The first release, built from the repository's history, and processes that run it or today's code."""

import fcntl
import functools
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import traceback
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import partitioners
from tests.support.child import ROOT, Child

FIRST, TODAY = "first", "today"
_COMMIT = "eec4afa556fe21b09e69a0036e8bc1d5df0b5923"
_HOME = ROOT / "build" / f"first-release-{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"
_PATIENCE = 120


def environment(release):
    """The environment in which `import partitioners` finds that release."""
    home = _built() if release == FIRST else Path(partitioners.__file__).parents[1]
    return os.environ | {"PYTHONPATH": str(home)}


class Process(Child):
    """Calls functions under one release. Their modules may import only what both releases have."""

    def __init__(self, release):
        self._pipe, theirs = Pipe()
        line, how = [sys.executable, "-m", __name__, str(theirs.fileno())], environment(release)
        with theirs:
            super().__init__(line, name=f"release {release!r}", cwd=ROOT, env=how, pass_fds=[theirs.fileno()])
        assert self._answer() == Path(how["PYTHONPATH"], "partitioners"), "it imported another release"

    def call(self, function, *arguments, **options):
        self._pipe.send(functools.partial(function, *arguments, **options))
        return self._answer()

    def _answer(self):
        assert self._pipe.poll(_PATIENCE), f"no answer in {_PATIENCE} s"
        result, failure = self._pipe.recv()
        assert failure is None, failure
        return result


@functools.cache
def _built():
    _HOME.parent.mkdir(exist_ok=True)
    with _HOME.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _HOME.exists():
            with tempfile.TemporaryDirectory(dir=_HOME.parent) as scratch:
                _build(Path(scratch))
    return _HOME


def _build(source):
    archive = subprocess.run(["git", "archive", _COMMIT], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, f"this clone lacks commit {_COMMIT}. Run `git fetch --unshallow`"
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(source, filter="data")
    # Its speed does not matter here, and the optimizer takes most of a build's time.
    setup = source / "setup.py"
    setup.write_text(setup.read_text().replace('"-O3"', '"-O0"'))
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--target",
        source / "built",
        source,
    ]
    result = subprocess.run(pip, capture_output=True, text=True)
    assert result.returncode == 0, f"the first release could not be built:\n{result.stderr}"
    shutil.move(source / "built", _HOME)


def _serve(pipe):
    pipe.send((Path(partitioners.__file__).parent, None))
    while True:
        try:
            call = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send((call(), None))
        except Exception:
            pipe.send((None, traceback.format_exc()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
