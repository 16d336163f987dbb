# Cython's own macros. Without them, compilers take a pointer that equals None for the rare case.
cdef extern from * nogil:
    bint likely(bint condition)
    bint unlikely(bint condition)
