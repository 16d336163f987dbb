cimport cython

from .fields cimport Field
from .key_rule cimport KeyRule
from .layout cimport Layout
from .names cimport Names
from .record cimport Record
from .spans cimport Span


@cython.final
cdef class PinRule(KeyRule):
    cdef KeyRule wrapped
    cdef Names names
    cdef Layout places  # a pool for each name, whatever the count
    cdef Field subkey  # not `field`, which the wrapped rule may need
    cdef bint reads_path

    cdef int split(self, Span key, Record* record, object value, object headers) except -1
