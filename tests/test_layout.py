"""The rules of the layout that import-linter cannot see."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"


def imported_by(*patterns):
    texts = [path.read_text() for pattern in patterns for path in SOURCE.glob(pattern)]
    assert texts
    return {
        name for text in texts for name in re.findall(r"^\s*(?:from|import) (\w[\w.]*)", text, re.MULTILINE)
    }


def test_the_native_core_imports_no_package_above_it():
    ours = {name for name in imported_by("_native/*/*.pyx", "**/*.pyi") if name.startswith("partitioners")}
    assert {name.split(".")[1] for name in ours} <= {"_native", "errors", "records"}


def test_the_state_machines_of_a_move_have_no_client_clock_or_thread():
    others = {name.split(".")[0] for name in imported_by("partitioners/moves/*.py")} - {"partitioners"}
    assert others <= {"collections", "dataclasses", "functools", "json", "math", "typing"}


def test_only_the_cluster_package_makes_look_ups():
    calls = r"AdminClient\(|\.(list_topics|describe_\w+|list_offsets|offsets_for_times)\("
    calls += r"|(client|consumer)\.committed\("
    found = {
        path.parent.name for path in SOURCE.glob("partitioners/**/*.py") if re.search(calls, path.read_text())
    }
    assert found == {"cluster"}
