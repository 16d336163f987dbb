cimport cython

from ..rules.rule cimport Rule
from ..rules.spans cimport Span
from .ledger cimport Ledger
from .tally cimport Tally


@cython.final
cdef class Route:
    cdef readonly Rule rule
    cdef readonly int partitions
    cdef Span leaderless
    cdef object leaderless_owner
    cdef Tally tally
    cdef Ledger ledger
    cdef object key_refusal  # makes the error for a keyed record, or is None
    cdef list growths  # has an item once the topic has outgrown `partitions`

    cdef int place(self, key, value, headers) except -1
    cdef void count_key(self, Span key) noexcept nogil
