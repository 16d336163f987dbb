cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from ..rules.spans cimport Span
from ..rules.spinlock cimport Spinlock


cdef extern from "send/heavy.h" nogil:
    enum:
        CANDIDATES "KP_CANDIDATES"
        KEPT_BYTES "KP_KEPT_BYTES"

    ctypedef struct Candidate "kp_candidate":
        uint32_t hits, size
        uint8_t* bytes

    ctypedef struct Heavy "kp_heavy":
        Spinlock lock
        uint32_t total
        uint32_t* credit
        Candidate* candidates

    void count_key "kp_count_key"(Heavy*, const uint8_t* key, size_t size)


cdef struct Queued:
    uint64_t placed, explicit


@cython.final
cdef class Tally:
    cdef Queued* counts
    cdef int size
    cdef dict beyond
    cdef Heavy* heavy

    cpdef int add(self, int partition, Py_ssize_t records) except -1
    cpdef int add_explicit(self, int partition) except -1


cdef inline void tally_key(Tally tally, Span key) noexcept nogil:
    count_key(tally.heavy, key.data, key.size)
