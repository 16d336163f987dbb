"""Turns keys and values into the bytes that Kafka would carry."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize

import re

from partitioners.errors import ConfigError

# What an unseen value adds to a sticky partition.
cdef Py_ssize_t NOMINAL_VALUE_SIZE = 512
# In a buffer's format: the names of a structure's members, and the codes of addresses and wide characters.
cdef object MEMBER_NAME = re.compile(":[^:]*:")
cdef object NOT_DATA = re.compile("[OPXuwz&]|Z(?![fdg])")


cdef class Unseen:
    """Stands for a part of the record that a client's hook is not shown, and raises if it is used."""

    cdef str part

    def __init__(self, str part):
        self.part = part

    def _refuse(self):
        raise ConfigError(
            f"the partitioner reads the record's {self.part}, which this client does not show it. "
            "Route by the key, or use partitioners.Producer"
        )

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()

    def __len__(self):
        self._refuse()

    def __getitem__(self, position):
        self._refuse()

    def __eq__(self, other):
        self._refuse()


UNSEEN_VALUE, UNSEEN_HEADERS = Unseen("value"), Unseen("headers")


def java_utf8(text):
    """Encode as Java does: two surrogates are one character, and a lone one is `?`."""
    units = text.encode("utf-16-le", "surrogatepass")
    return units.decode("utf-16-le", "surrogatepass").encode("utf-8", "replace")


def to_bytes(data):
    """Return the bytes of a key or value, or None for None."""
    cdef Span span
    if type(data) is bytes or type(data) is Unseen:
        return data
    _owner = view(data, &span)
    return copy(span)


def header_pairs(headers):
    """Return headers as a list of (name, bytes or None)."""
    if type(headers) is Unseen:
        return headers
    pairs = headers.items() if hasattr(headers, "items") else headers or ()
    return [(name, to_bytes(value)) for name, value in pairs]


cdef object view_other(object key, Span* span):
    if isinstance(key, str):
        try:
            span.data = <const uint8_t*>PyUnicode_AsUTF8AndSize(key, &span.size)
            return key
        except UnicodeEncodeError:
            return view(java_utf8(key), span)
    if isinstance(key, (bytearray, memoryview)):
        # A copy, because another thread or a user's callable could resize the original.
        return view(bytes(key), span)
    if isinstance(key, float) and key != key:
        raise TypeError("NaN is not a key. Use None for a record with no key")
    return view(buffer_bytes(key), span)


cdef bytes buffer_bytes(object key):
    """Copy any other buffer, unless its bytes only happen to be how this machine holds a value."""
    try:
        buffer = memoryview(key)
    except TypeError:
        raise not_a_key(key) from None
    except ValueError as error:
        raise not_a_key(key) from error
    with buffer:
        is_number = buffer.ndim == 0 and not buffer.format.endswith(("c", "s", "x", "}"))
        # NumPy exports a date or a duration as eight plain bytes.
        is_time = getattr(getattr(key, "dtype", None), "kind", None) in ("M", "m")
        if is_number or is_time or NOT_DATA.search(MEMBER_NAME.sub("", buffer.format)):
            raise not_a_key(key)
        return buffer.tobytes()


cdef object not_a_key(object key):
    return TypeError(
        f"expected str, bytes, another buffer of bytes or None, not {type(key).__name__}. A key's partition "
        "depends on how it is serialized: partitioners.keys has int16, int32, int64, uuid and string, "
        "which give the bytes of Java's serializers. For a buffer's memory as it is, pass memoryview(key)"
    )


cdef Py_ssize_t size_of(object value) except -1:
    cdef Span span
    if view_in_place(<PyObject*>value, &span):
        return span.size
    if isinstance(value, str):
        _owner = view_other(value, &span)
        return span.size
    if type(value) is Unseen:
        return NOMINAL_VALUE_SIZE
    try:
        return memoryview(value).nbytes
    except TypeError:
        raise TypeError(f"a value must be str, bytes or None, not {type(value).__name__}") from None
