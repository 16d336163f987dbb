"""The records queued for one topic: how many for each partition, and under which keys."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_RawCalloc, PyMem_RawFree, PyMem_Realloc
from libc.string cimport memset

from ..rules.spinlock cimport lock, unlock


@cython.final
cdef class Tally:
    def __cinit__(self):
        # Explicit partitions that are not known to exist, which could be any number.
        self.beyond = {}
        self.heavy = <Heavy*>PyMem_RawCalloc(1, sizeof(Heavy))
        if self.heavy == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.counts)
        PyMem_RawFree(self.heavy)

    cpdef int add(self, int partition, Py_ssize_t records) except -1:
        """Count records that a route placed, which has covered its partitions."""
        with cython.critical_section(self):
            if not 0 <= partition < self.size:
                raise IndexError(partition)
            self.counts[partition].placed += records
        return 0

    cpdef int add_explicit(self, int partition) except -1:
        with cython.critical_section(self):
            if 0 <= partition < self.size:
                self.counts[partition].explicit += 1
            else:
                self.beyond[partition] = self.beyond.get(partition, 0) + 1
        return 0

    def cover(self, int partitions):
        cdef Queued* grown
        with cython.critical_section(self):
            if partitions > self.size:
                grown = <Queued*>PyMem_Realloc(self.counts, partitions * sizeof(Queued))
                if grown == NULL:
                    raise MemoryError
                memset(grown + self.size, 0, (partitions - self.size) * sizeof(Queued))
                self.counts, self.size = grown, partitions

    def read(self):
        with cython.critical_section(self):
            found = {at: self.counts[at].placed + self.counts[at].explicit for at in range(self.size)}
            for partition, records in sorted(self.beyond.items()):
                found[partition] = found.get(partition, 0) + records
        return found

    def placed(self):
        """Return each partition's records, without those that the caller placed."""
        with cython.critical_section(self):
            return [self.counts[at].placed for at in range(self.size)]

    def heaviest(self):
        """Return each candidate's share of the recent records, its first bytes, and whether that is all."""
        # Read from a copy, because no Python code may run under the lock.
        cdef Tally then = Tally()
        lock(&self.heavy.lock)
        copy_counts(then.heavy, self.heavy)
        unlock(&self.heavy.lock)
        cdef Candidate* each
        found = []
        for at in range(CANDIDATES):
            each = &then.heavy.candidates[at]
            if then.heavy.credit[at]:
                start = (<char*>each.bytes)[:min(each.size, <uint32_t>KEPT_BYTES)]
                found.append((each.hits / <double>then.heavy.total, start, each.size <= KEPT_BYTES))
        return found


cdef void copy_counts(Heavy* to, const Heavy* source) noexcept nogil:
    to.total = source.total
    for at in range(CANDIDATES):
        to.credit[at], to.candidates[at] = source.credit[at], source.candidates[at]
