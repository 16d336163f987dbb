"""Virtual environments, kept under build/, for packages that conflict with the tests' own."""

import fcntl
import hashlib
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import partitioners

_ROOT = Path(__file__).parents[2]
_CACHE = _ROOT / "build" / "environments"


def python_with(*requirements):
    """Return the Python of an environment with these requirements and our package, as it is built here.

    pip resolves them together with our declared dependencies, so a conflict with those fails. Give a lower
    bound where an old release would not do, or pip may settle a conflict by choosing one.
    """
    ours = tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = sorted({*requirements, *ours})
    source = Path(partitioners.__file__).parents[1]
    home = _CACHE / hashlib.sha256(repr((wanted, source, sys.version)).encode()).hexdigest()[:16]
    python, finished = home / "bin" / "python", home / "requirements.txt"
    _CACHE.mkdir(parents=True, exist_ok=True)
    with home.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (finished.exists() and python.exists()):
            venv.create(home, clear=True, symlinks=True)
            _install(python, wanted)
            packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
            (packages / "partitioners.pth").write_text(f"{source}\n")
            finished.write_text("".join(f"{line}\n" for line in wanted))
    return python


def _install(python, requirements):
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    result = subprocess.run([*pip, *requirements], capture_output=True, text=True)
    assert result.returncode == 0, f"pip could not install {requirements}:\n{result.stderr}"
