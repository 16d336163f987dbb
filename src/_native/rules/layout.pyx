"""What a strategy works out once for a partition count."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from array import array
from partitioners._native.chance import randbits

cdef enum:
    MOST_LAYOUTS = 8


cdef class Layout:
    def __init__(self, int partitions, list pools not None):
        """Each pool is a sequence of partitions, or None for all of them."""
        cdef const int[::1] members
        cdef dict arrays = {}
        self.partitions = partitions
        self.pools = <Pool*>PyMem_Calloc(len(pools) or 1, sizeof(Pool))
        if self.pools == NULL:
            raise MemoryError
        for position, pool in enumerate(pools):
            self.pools[position].turn.number = randbits(48)
            self.pools[position].size = partitions if pool is None else len(pool)
            if pool is not None:
                if id(pool) not in arrays:
                    arrays[id(pool)] = array("i", pool)
                members = arrays[id(pool)]
                self.pools[position].members = &members[0]
        self.arrays = list(arrays.values())

    def __dealloc__(self):
        PyMem_Free(self.pools)


@cython.final
cdef class Layouts:
    """The layouts for the counts that were asked about lately."""

    def __cinit__(self):
        self.by_count = {}

    cdef Layout get(self, int partitions, object strategy):
        """The strategy is not kept, since that cycle would delay freeing its tables."""
        cdef Layout layout
        with cython.critical_section(self):
            layout = self.latest
        if layout is not None and layout.partitions == partitions:
            return layout
        layout = self.by_count.get(partitions)
        if layout is None:
            layout = strategy._lay_out(partitions)
            if len(self.by_count) >= MOST_LAYOUTS:
                self.by_count.clear()
            # Threads that built it at the same time must end up sharing one, as it holds state.
            layout = self.by_count.setdefault(partitions, layout)
        with cython.critical_section(self):
            self.latest = layout
        return layout
