cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp

from .hashes cimport load32
from .spans cimport Span

cdef enum:
    HEAD_SIZE = 8


cdef struct Name:
    Span text
    uint64_t head
    uint32_t hash
    int position


@cython.final
cdef class Names:
    cdef readonly tuple names
    cdef Name* table
    cdef uint32_t mask
    cdef uint64_t* sieve  # a word for each place in the table, with a bit for each name that belongs there

    cdef int find(self, Span text, uint32_t hash) noexcept nogil


cdef inline bint may_be_name(Names names, uint32_t hash) noexcept nogil:
    """True for each name's hash, and for at most about one other in 250."""
    return names.sieve[hash & names.mask] >> (hash >> 26) & 1


cdef inline uint64_t head_of(Span text) noexcept nogil:
    """Return a text's first bytes, which for most names are all of them."""
    cdef uint64_t head = 0
    cdef Py_ssize_t position
    for position in range(min(text.size, <Py_ssize_t>HEAD_SIZE)):
        head |= <uint64_t>text.data[position] << 8 * position
    return head


cdef inline uint64_t head_with_room(Span text) noexcept nogil:
    """As `head_of`, where HEAD_SIZE bytes can be read whatever the text's size."""
    cdef int half = 4 * <int>min(text.size, <Py_ssize_t>HEAD_SIZE)
    cdef uint64_t loaded = load32(text.data) | <uint64_t>load32(text.data + 4) << 32
    return loaded & ((<uint64_t>1 << half << half) - 1)


cdef inline int find_name(Names names, Span text, uint32_t hash, uint64_t head) noexcept nogil:
    cdef uint32_t at = hash & names.mask
    cdef const Name* name = &names.table[at]
    while name.text.data != NULL:
        if name.hash == hash and name.head == head and name.text.size == text.size:
            if text.size <= HEAD_SIZE or memcmp(name.text.data, text.data, text.size) == 0:
                return name.position
        at = (at + 1) & names.mask
        name = &names.table[at]
    return -1
