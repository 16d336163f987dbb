from libc.stdint cimport uint64_t

from .layout cimport Outlook, Pool


cdef struct Standing:
    int rank
    int queue  # in batches


cdef class Guide:
    cdef int partitions
    cdef Standing* standings

    cdef bint update(self) noexcept nogil
    cdef void look_over(self, const Pool* pool, Outlook* outlook) noexcept nogil
    cdef uint64_t next_turn(self, const Pool* pool, const Outlook* outlook, uint64_t turn) noexcept nogil
