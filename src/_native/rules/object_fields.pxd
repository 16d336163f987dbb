cimport cython


cdef class ObjectField:
    cdef readonly str name
    cdef readonly bint follows_key  # the key alone decides it
    cdef object token  # the same for fields that give the same bytes, whichever rule they belong to

    cdef object read(self, key, value, headers)


@cython.final
cdef class Objects:
    cdef tuple fields
    cdef list found  # for each field, its bytes, None or an exception
    cdef object key, value
    cdef bint is_copied, owns_key, owns_value

    cdef object field(self, ObjectField wanted)
    cdef int copy_parts(self) except -1
    cdef int detach(self) except -1


@cython.final
cdef class Carrier(list):
    cdef Objects objects


cpdef Objects read_fields(key, value, headers, tuple fields, bint is_final)
cpdef Carrier carry(Objects objects, headers)
