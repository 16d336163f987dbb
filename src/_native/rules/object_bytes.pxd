cpdef object bytes_of(found)
cdef object follow(node, tuple steps)


cdef inline bint is_text(found) except -1:
    return isinstance(found, (str, bytes, bytearray)) or type(found) is memoryview
