cimport cython
from libc.stdint cimport int64_t

from ..rules.rule cimport Rule
from ..rules.spans cimport Span
from .ledger cimport Ledger
from .passage cimport Passage
from .tally cimport Tally


@cython.final
cdef class Route:
    cdef readonly Rule rule
    cdef readonly int partitions
    cdef readonly int64_t edition  # the same for routes that differ only in what the cluster said
    cdef Span leaderless
    cdef object leaderless_owner
    cdef Tally tally
    cdef Ledger ledger
    cdef Passage passage
    cdef object key_refusal  # makes the error for a keyed record, or is None

    cpdef int place(self, key, value, headers) except -1
    cdef void count_key(self, Span key) noexcept nogil
