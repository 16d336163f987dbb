"""The way round the switch, which a topic's records take while none of its keys is moving."""

cimport cython


def now():
    """Return the seconds on the clock that leases run by."""
    return coarse_seconds()


@cython.final
cdef class Passage:
    def __cinit__(self):
        self.marked = b""

    def open(self, int64_t edition, double until):
        with cython.critical_section(self):
            self.edition, self.open_until = edition, until

    def close(self):
        self.open(0, 0)

    def mark(self, partitions):
        """Keep the records of these partitions out."""
        flags = bytearray(max(partitions, default=-1) + 1)
        for partition in partitions:
            flags[partition] = True
        cdef bytes marked = bytes(flags)
        with cython.critical_section(self):
            self.marked = marked

    @property
    def is_in_use(self):
        """Whether a record that was let in may have yet to be queued."""
        with cython.critical_section(self):
            return self.passing > 0

    cdef bytes marks(self):
        with cython.critical_section(self):
            return self.marked
