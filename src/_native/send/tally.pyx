"""The records queued for each partition of one topic."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.string cimport memset


@cython.final
cdef class Tally:
    def __cinit__(self):
        # Explicit partitions that are not known to exist, which could be any number.
        self.beyond = {}

    def __dealloc__(self):
        PyMem_Free(self.counts)

    cdef int add(self, int partition, Py_ssize_t records) except -1:
        with cython.critical_section(self):
            if 0 <= partition < self.size:
                self.counts[partition] += records
            elif records:
                self.beyond[partition] = self.beyond.get(partition, 0) + records
        return 0

    def cover(self, int partitions):
        cdef uint64_t* grown
        with cython.critical_section(self):
            if partitions > self.size:
                grown = <uint64_t*>PyMem_Realloc(self.counts, partitions * sizeof(uint64_t))
                if grown == NULL:
                    raise MemoryError
                memset(grown + self.size, 0, (partitions - self.size) * sizeof(uint64_t))
                self.counts, self.size = grown, partitions

    def read(self):
        with cython.critical_section(self):
            found = {partition: self.counts[partition] for partition in range(self.size)}
            for partition, records in sorted(self.beyond.items()):
                found[partition] = found.get(partition, 0) + records
        return found
