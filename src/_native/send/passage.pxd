cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t


cdef extern from "send/clock.h" nogil:
    double coarse_seconds "kp_coarse_seconds"()


@cython.final
cdef class Passage:
    cdef int64_t edition  # of the placement whose records may pass, or 0
    cdef double open_until
    cdef bytes marked  # a byte for each partition, or empty
    cdef int64_t passing

    cdef inline bint enter(self, int64_t edition) noexcept:
        """Return whether records placed by this edition may pass. If so, `leave` once they are queued."""
        cdef bint is_open
        with cython.critical_section(self):
            is_open = edition == self.edition and (
                self.open_until == INFINITY or coarse_seconds() < self.open_until
            )
            self.passing += is_open
        return is_open

    cdef inline void leave(self) noexcept:
        with cython.critical_section(self):
            self.passing -= 1

    cdef inline bint is_marked(self, Py_ssize_t partition) noexcept:
        cdef bint found
        with cython.critical_section(self):
            found = 0 <= partition < len(self.marked) and (<const char*>self.marked)[partition]
        return found

    cdef bytes marks(self)
