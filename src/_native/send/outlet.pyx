"""The last step of every record: straight to librdkafka where nobody could tell, else by the stock call."""

cimport cython
from cpython.dict cimport PyDict_Next
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT32_MAX, int64_t, uint8_t
from libc.string cimport memchr

from ..rules.spans cimport view_in_place
from .link cimport follow, queue_direct
from .rdkafka cimport Api

from functools import partial

from confluent_kafka.cimpl import Producer

cdef object stock_produce = Producer.produce


@cython.final
cdef class Outlet:
    def __init__(self, Link link not None, wrapper, *, bint has_default_callback, bint only_errors):
        """`wrapper` is a class that wraps the stock `produce`, and must see every record."""
        self.link, self.wrapper, self.has_default_callback = link, wrapper, has_default_callback
        self.goes_direct = wrapper is None and (only_errors or not has_default_callback)

    def wrap(self, wrapper):
        """Send every later record through `wrapper`, unless there is one already."""
        if self.wrapper is None:
            self.wrapper, self.goes_direct = wrapper, False

    cdef int queue(
        self, producer, Ledger ledger, topic, value, key, partition, callback, timestamp, headers
    ) except -1:
        if self.goes_direct and callback is None and ledger is not None:
            if self.queue_plain(ledger, value, key, partition, timestamp, headers):
                return 0
        if self.report_in_turn is None:
            return self.queue_stock(producer, topic, value, key, partition, callback, timestamp, headers)
        callback = partial(self.report_in_turn, callback)
        self.queue_stock(producer, topic, value, key, partition, callback, timestamp, headers)
        self.goes_direct = False  # or a later record's failure could be reported before this one's
        return 0

    cdef int queue_stock(
        self, producer, topic, value, key, partition, callback, timestamp, headers
    ) except -1:
        if not self.link.has_callbacks and (callback is not None or self.has_default_callback):
            self.link.note_callback()
        if headers is not None:
            check_names(headers)
        if self.wrapper is not None:
            # Wrappers, such as tracing libraries' subclasses, read these by keyword.
            vars(self.wrapper)["produce"].__get__(producer, type(producer))(
                topic, value, key=key, partition=partition, on_delivery=callback, timestamp=timestamp or 0,
                headers=headers,
            )
        elif headers is not None or timestamp is not None:
            stock_produce(
                producer, topic, value, key, partition, callback, None, 0 if timestamp is None else timestamp,
                headers,
            )
        else:
            stock_produce(producer, topic, value, key, partition, callback)
        return 0

    cdef bint queue_plain(self, Ledger ledger, value, key, partition, timestamp, headers) except -1:
        """Return False, with nothing done, for any form that the stock call must convert or refuse."""
        cdef Span key_bytes, value_bytes
        cdef int64_t number, time = 0
        cdef void* raw_headers = NULL
        if not (read_data(key, &key_bytes) and read_data(value, &value_bytes)):
            return False
        if not (read_int(partition, &number) and 0 <= number <= INT32_MAX):
            return False
        if not (timestamp is None or read_int(timestamp, &time)) or follow(self.link.handle) == NULL:
            return False
        if headers is not None and not (isinstance(headers, list) and len(<list>headers) == 0):
            raw_headers = read_headers(self.link.rd, headers)
            if raw_headers == NULL:
                return False
        error = queue_direct(self.link, ledger, <int>number, key_bytes, value_bytes, time, raw_headers)
        if error:
            raise self.link.refusal(error)
        return True


cdef bint read_data(data, Span* span) noexcept:
    return view_in_place(<PyObject*>data, span) or (isinstance(data, str) and read_text(data, span))


cdef bint read_text(text, Span* span) noexcept:
    try:
        span.data = <const uint8_t*>PyUnicode_AsUTF8AndSize(text, &span.size)
        return True
    except (UnicodeEncodeError, MemoryError):
        return False


cdef int check_names(headers) except -1:
    """The stock call crashes on a name that has no UTF-8."""
    if isinstance(headers, (dict, list)):
        for header in headers:
            name = header[0] if isinstance(header, tuple) and header else header
            if isinstance(name, str):
                PyUnicode_AsUTF8AndSize(name, NULL)
    return 0


cdef inline bint read_int(number, int64_t* found) except -1:
    cdef int overflow = 1
    if type(number) is int:
        found[0] = PyLong_AsLongLongAndOverflow(number, &overflow)
    return not overflow


cdef void* read_headers(const Api* rd, headers) noexcept:
    """Return librdkafka's form of them, or NULL."""
    if not isinstance(headers, list) and type(headers) is not dict:
        return NULL
    cdef void* raw = rd.headers_new(len(<dict>headers) if type(headers) is dict else len(<list>headers))
    cdef bint is_plain = True
    cdef Py_ssize_t position = 0
    cdef PyObject* name
    cdef PyObject* value
    with cython.critical_section(headers):
        if type(headers) is dict:
            while is_plain and PyDict_Next(headers, &position, &name, &value):
                is_plain = add_header(rd, raw, <object>name, <object>value)
        else:
            for pair in <list>headers:
                is_plain = is_plain and type(pair) is tuple and len(<tuple>pair) == 2
                is_plain = is_plain and add_header(rd, raw, (<tuple>pair)[0], (<tuple>pair)[1])
    if not is_plain:
        rd.headers_destroy(raw)
    return raw if is_plain else NULL


cdef inline bint add_header(const Api* rd, void* raw, name, value) noexcept:
    cdef Span name_bytes, value_bytes
    if type(name) is not str or not (read_data(name, &name_bytes) and read_data(value, &value_bytes)):
        return False
    if isinstance(value, str) and memchr(value_bytes.data, 0, value_bytes.size):
        return False  # the stock call cuts it there
    return not rd.header_add(raw, <const char*>name_bytes.data, -1, value_bytes.data, value_bytes.size)
