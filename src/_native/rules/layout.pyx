"""What a strategy works out once for a partition count."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free

from array import array
from secrets import randbits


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
