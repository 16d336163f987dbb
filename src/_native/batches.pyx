"""Checks the messages of `produce_batch` before any is sent, so that a bad one leaves nothing half done."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT32_MAX, INT64_MAX

from .spans cimport Span, view


cdef int check_data(object data, str what) except -1:
    if isinstance(data, str):
        PyUnicode_AsUTF8AndSize(data, NULL)
    elif data is not None and not isinstance(data, bytes):
        raise TypeError(f"{what} must be bytes, str or None, not {type(data).__name__}")
    return 0


cdef int check_number(object number, str what, object most) except -1:
    if number is not None:
        if not isinstance(number, int):
            raise TypeError(f"{what} must be an int, not {type(number).__name__}")
        if abs(number) > most:
            raise ValueError(f"{what} is out of range")
    return 0


cdef int check_headers(object headers) except -1:
    if not isinstance(headers, (dict, list)):
        raise ValueError("headers must be a dict, or a list of (name, value) tuples")
    for header in headers.items() if isinstance(headers, dict) else headers:
        if not isinstance(header, tuple) or len(header) != 2 or not isinstance(header[0], str):
            raise ValueError("each header must be a (name, value) tuple, with a str for its name")
        check_data(header[0], "a header's name")
        check_data(header[1], "a header's value")
    return 0


cdef int check_message(object message) except -1:
    cdef Span span
    if not isinstance(message, dict):
        raise TypeError(f"it must be a dict, not {type(message).__name__}")
    cdef dict parts = <dict>message
    key = parts.get("key")
    if isinstance(key, str):
        check_data(key, "key")
    else:
        view(key, &span)
    check_data(parts.get("value"), "value")
    check_number(parts.get("partition"), "partition", MOST_PARTITION)
    check_number(parts.get("timestamp"), "timestamp", MOST_TIMESTAMP)
    headers = parts.get("headers")
    if headers is not None:
        check_headers(headers)
    return 0


cdef object MOST_PARTITION = INT32_MAX
cdef object MOST_TIMESTAMP = INT64_MAX


def check_messages(messages):
    cdef Py_ssize_t position = 0
    if not isinstance(messages, list):
        raise TypeError("messages must be a list")
    try:
        for message in messages:
            check_message(message)
            position += 1
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"the message at index {position}: {error}") from None
