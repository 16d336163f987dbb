cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from .names cimport Names
from .spans cimport Span
from .spinlock cimport Spinlock


cdef extern from "kernels/detector.h" nogil:
    ctypedef struct Tracked "kp_tracked":
        uint32_t start, size, recent, is_hot
        uint64_t since

    ctypedef struct Detector "kp_detector":
        Tracked* tracked
        uint32_t tracked_count
        uint8_t* bytes

    bint observe "kp_observe"(Detector*, const uint8_t* key, size_t, uint32_t hash, uint64_t clock, uint32_t)
    void end_window "kp_end_window"(Detector*, uint64_t window_start, uint32_t threshold)


cdef struct Hits:
    uint32_t now
    uint32_t before


@cython.final
cdef class Traffic:
    cdef Spinlock spinlock
    cdef Names listed
    cdef Hits* hits
    cdef Py_ssize_t listed_count
    cdef Detector* detector
    cdef uint64_t clock, window_start, previous_start

    cdef bint count(self, Span key, uint32_t hash, int listed, int partitions) noexcept nogil
