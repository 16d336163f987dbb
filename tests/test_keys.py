import uuid

import pytest

from partitioners import keys
from tests.support import recorded

INPUTS = {
    "int16": int,
    "int32": int,
    "int64": int,
    "uuid": uuid.UUID,
    "string": lambda text: bytes.fromhex(text).decode("utf-16-be", "surrogatepass"),
}


@pytest.mark.parametrize("serializer", INPUTS)
def test_gives_the_bytes_of_javas_serializer(serializer):
    rows = [row for row in recorded.rows("java") if row["serializer"] == serializer]
    assert len(rows) >= 200
    for row in rows:
        assert getattr(keys, serializer)(INPUTS[serializer](row["input"])).hex() == row["key"]


def test_two_surrogates_are_one_character_as_in_java():
    assert keys.string(chr(0xD83D) + chr(0xDE00)) == "😀".encode()


def test_uuid_text_is_normalised():
    assert keys.uuid("123E4567E89B12D3A456426614174000") == b"123e4567-e89b-12d3-a456-426614174000"


@pytest.mark.parametrize(
    ("function", "number"), [(keys.int16, 2**15), (keys.int32, -(2**31) - 1), (keys.int64, 2**63)]
)
def test_a_number_that_does_not_fit_is_refused(function, number):
    with pytest.raises(ValueError, match="does not fit"):
        function(number)


@pytest.mark.parametrize(
    ("function", "value"),
    [(keys.int32, "7"), (keys.int32, 7.0), (keys.int64, True), (keys.uuid, 7), (keys.string, b"")],
)
def test_a_wrong_type_is_refused(function, value):
    with pytest.raises(TypeError, match=function.__name__):
        function(value)
