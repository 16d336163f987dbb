cimport cython
from libc.stdint cimport int32_t, int64_t

from ..rules.spans cimport Span
from .ledger cimport Ledger, RawLedger, RawWatch, Watch
from .rdkafka cimport Api, RawMessage


cdef extern from "send/direct.h" nogil:
    int produce_raw "kp_produce"(
        const Api*, void* handle, RawLedger*, int32_t partition, const void* key, size_t,
        const void* value, size_t, int64_t timestamp, void* headers,
    )
    int produce_many "kp_produce_many"(const Api*, RawLedger*, int32_t, RawMessage* messages, int count)
    void* follow "kp_follow"(void** pointer)


cdef struct Armed:
    RawLedger* ledger
    RawWatch* watch
    int64_t token


@cython.final
cdef class Link:
    cdef object holder
    cdef void* raw
    cdef const Api* rd
    cdef void** handle  # NULL in it, once librdkafka has destroyed the handle
    cdef void** first_failure
    cdef void** events  # the queue that `poll` serves, until the link is released
    cdef dict ledgers
    cdef dict names
    cdef bint has_callbacks

    cdef Ledger ledger(self, topic)
    cdef void note_callback(self) noexcept
    cdef void watch_next(self, Watch watch, int64_t token) noexcept nogil
    cdef bint stop_watching_next(self) noexcept nogil
    cdef Armed set_watch_aside(self) noexcept
    cdef void put_watch_back(self, Armed armed) noexcept
    cdef object refusal(self, int error)


cdef inline int queue_direct(
    Link link, Ledger ledger, int partition, Span key, Span value, int64_t timestamp, void* headers
) noexcept nogil:
    """Return librdkafka's error code. The caller must be one that `close` waits for."""
    return produce_raw(
        link.rd, follow(link.handle), ledger.raw, partition, key.data, key.size, value.data, value.size,
        timestamp, headers,
    )
