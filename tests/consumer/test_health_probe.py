"""Whether a pattern has a topic is judged as POSIX has it, with no warning from Python's `re`."""

import subprocess

import pytest

from partitioners.consumer.health_probe import _may_match

NAMES = ["orders", "Orders-7", "a.b", "42"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_it_agrees_with_grep(name):
    classes = ["alpha", "alnum", "digit", "lower", "upper", "xdigit", "punct", "graph", "print"]
    patterns = [form.format(each) for each in classes for form in ("^[[:{}:]]+$", "^.[^[:{}:]_]")]
    for pattern in [*patterns, "^ord", "^x|7", "^[a-z][a-z]"]:
        grep = subprocess.run(["grep", "-qE", pattern], input=name, text=True)
        assert _may_match(pattern, [name]) == (grep.returncode == 0), pattern


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "pattern", ["^[[=o=]]", "^[^[:space:]]", "^[+--]", "^[a&&b]", r"^\<orders", "^(", "^[[a]"]
)
def test_what_python_would_misread_is_never_said_to_be_missing(pattern):
    assert _may_match(pattern, NAMES)
