"""Reads the cases that Python and Java share. The file's first lines say what they mean."""

import json

from tests.support.recorded import FIXTURES

_CASES = json.loads((FIXTURES / "cases.json").read_text("utf-8"))
GOOD, BAD, PYTHON_ONLY = _CASES["good"], _CASES["bad"], _CASES["python_only"]


def _bytes(text):
    if text is None:
        return None
    return bytes.fromhex(text[4:]) if text.startswith("hex:") else text.encode()


def key_object(key):
    """Under partitioner.read=objects, `partition` takes `bytes` for a serialized key, and refuses it."""
    return None if key is None else memoryview(key)


RECORDS = [(_bytes(key), _bytes(value)) for key, value in _CASES["records"]]
