"""A fixed set of names, searched without the GIL."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from .hashes cimport murmur2
from .spans cimport view


@cython.final
cdef class Names:
    def __cinit__(self, names):
        cdef Name name
        cdef uint32_t at
        self.names = tuple(names)
        self.mask = (1 << <int>(<object>(4 * len(self.names))).bit_length()) - 1
        self.table = <Name*>PyMem_Calloc(self.mask + 1, sizeof(Name))
        self.sieve = <uint64_t*>PyMem_Calloc(self.mask + 1, sizeof(uint64_t))
        if self.table == NULL or self.sieve == NULL:
            raise MemoryError
        for position, text in enumerate(self.names):
            view(<bytes?>text, &name.text)
            name.hash, name.position = murmur2(name.text.data, name.text.size), position
            name.head, at = head_of(name.text), name.hash & self.mask
            self.sieve[at] |= <uint64_t>1 << (name.hash >> 26)
            while self.table[at].text.data != NULL:
                at = (at + 1) & self.mask
            self.table[at] = name

    def __dealloc__(self):
        PyMem_Free(self.table)
        PyMem_Free(self.sieve)

    cdef int find(self, Span text, uint32_t hash) noexcept nogil:
        """Return the position of the name with this text and murmur2 hash, or -1."""
        return find_name(self, text, hash, head_of(text)) if may_be_name(self, hash) else -1
