cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t


@cython.final
cdef class KeyTally:
    cdef uint32_t* slots  # each has a row's number plus one, and above that some bits of its hash
    cdef int64_t* ends
    cdef int64_t* counts
    cdef int32_t* partitions
    cdef bytearray text
    cdef dict keyless
    cdef uint32_t rows

    cdef int add(self, int32_t partition, const char* key, size_t size) except -1
    cdef bint has_room(self) noexcept
