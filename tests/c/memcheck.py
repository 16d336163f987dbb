"""Runs entry_points.py under valgrind, which sees what the sanitizers do not: reads of unset memory.

Python and the libraries have reports of their own, so only those that involve our modules fail it.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import partitioners._native

OURS = Path(partitioners._native.__file__).resolve().parent


def is_ours(error):
    """Whether our code is on the stack of the error, or on that which made its value or freed its block."""
    return any(OURS in Path(library.text).parents for library in error.iterfind("stack/frame/obj"))


def describe(error):
    lines = [error.findtext("what") or error.findtext("xwhat/text")]
    for part in error:
        if part.tag == "auxwhat":
            lines.append(f"  {part.text}")
        elif part.tag == "stack":
            lines += [f"    {frame.findtext('fn')} in {frame.findtext('obj')}" for frame in part[:5]]
    return "\n".join(lines)


def main():
    with TemporaryDirectory() as scratch:
        report = Path(scratch, "memcheck.xml")
        valgrind = ["valgrind", "--quiet", "--xml=yes", f"--xml-file={report}", "--track-origins=yes"]
        valgrind += ["--error-limit=no", "--show-leak-kinds=none", "--child-silent-after-fork=yes"]
        run = subprocess.run(
            [*valgrind, sys.executable, Path(__file__).with_name("entry_points.py")],
            # Valgrind cannot see inside these two allocators' pools.
            env=os.environ | {"PYTHONMALLOC": "malloc", "ARROW_DEFAULT_MEMORY_POOL": "system"},
        )
        errors = [error for error in ElementTree.parse(report).iterfind("error") if is_ours(error)]
    for error in errors:
        print(describe(error))
    print(f"memcheck: {len(errors)} errors in {OURS}, exit status {run.returncode}")
    return 1 if errors or run.returncode else 0


if __name__ == "__main__":
    sys.exit(main())
