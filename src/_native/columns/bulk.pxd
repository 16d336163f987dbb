cimport cython
from cpython cimport array

from ..rules.batch cimport Batch, Kernels
from ..rules.key_rule cimport Needs
from ..rules.layout cimport Layout
from ..rules.rule cimport Rule


@cython.final
cdef class ColumnPlacer:
    cdef array.array answers
    cdef Py_ssize_t size
    cdef Rule rule
    cdef Layout layout
    cdef int given_count, partitions
    cdef Needs needs
    cdef bint ignores_keys
    cdef const Kernels* kernels

    cdef Py_ssize_t extend(self, Py_ssize_t count) except -1
    cdef bint answer(self, Batch* batch) noexcept nogil
    cdef void count(self, Batch* batch, int count) noexcept nogil
    cdef int place_alone(self, key, Py_ssize_t position) except -1
    cdef int take_objects(self, items, void* array_items, Py_ssize_t base, is_missing) except -1
