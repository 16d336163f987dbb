from .key_rule cimport KeyRule


cdef class JavaRule(KeyRule):
    pass
