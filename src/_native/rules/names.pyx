"""A fixed set of names, searched without the GIL."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.string cimport memcmp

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
        if self.table == NULL:
            raise MemoryError
        for position, text in enumerate(self.names):
            view(<bytes?>text, &name.text)
            name.hash, name.position = murmur2(name.text.data, name.text.size), position
            at = name.hash & self.mask
            while self.table[at].text.data != NULL:
                at = (at + 1) & self.mask
            self.table[at] = name

    def __dealloc__(self):
        PyMem_Free(self.table)

    cdef int find(self, Span text, uint32_t hash) noexcept nogil:
        """Return the position of the name with this text and murmur2 hash, or -1."""
        cdef uint32_t at = hash & self.mask
        cdef Name* name = &self.table[at]
        while name.text.data != NULL:
            if name.hash == hash and name.text.size == text.size:
                if memcmp(name.text.data, text.data, text.size) == 0:
                    return name.position
            at = (at + 1) & self.mask
            name = &self.table[at]
        return -1
