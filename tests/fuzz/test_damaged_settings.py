"""Settings that overflow one of Python's own limits are refused like any others."""

import pytest

from partitioners import ConfigError, create

DEEP, DIGITS = "[" * 600 + "]" * 600, "9" * 5000


@pytest.mark.parametrize(
    ("name", "value"),
    [("pins", f'{{"a": {DEEP}}}'), ("topics", DIGITS), ("topics", {f"^a{{{DIGITS}}}": "java"})],
    ids=["nesting", "digits", "digits in a pattern"],
)
def test_the_error_names_the_setting(name, value):
    with pytest.raises(ConfigError, match=f"partitioner.{name}"):
        create({"partitioner": "java", f"partitioner.{name}": value})
