"""Turns keys and values into the bytes that Kafka would carry."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize


def java_utf8(text):
    """Encode as Java does: two surrogates are one character, and a lone one is `?`."""
    units = text.encode("utf-16-le", "surrogatepass")
    return units.decode("utf-16-le", "surrogatepass").encode("utf-8", "replace")


def to_bytes(data):
    """Return the bytes of a key or value, or None for None."""
    cdef Span span
    if type(data) is bytes:
        return data
    _owner = view(data, &span)
    return copy(span)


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
    raise TypeError(
        f"expected str, bytes, bytearray, memoryview or None, not {type(key).__name__}. A key's partition "
        "depends on how it is serialized: partitioners.keys has int16, int32, int64, uuid and string, "
        "which give the bytes of Java's serializers"
    )


cdef Py_ssize_t size_of(object value) except -1:
    cdef Span span
    if isinstance(value, (bytes, str)) or value is None:
        _owner = view(value, &span)
        return span.size
    try:
        return memoryview(value).nbytes
    except TypeError:
        raise TypeError(f"a value must be str, bytes or None, not {type(value).__name__}") from None
