"""Makes a column of Python objects readable without the GIL, a block at a time."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject

from ..rules.spans cimport view, view_in_place

from ..rules.spans import to_bytes
from .arrow import not_strings

cdef enum:
    BLOCK_ROWS = 4096
    BLOCK_BYTES = 1 << 20


@cython.final
cdef class Objects:
    def __cinit__(self):
        self.spans, self.owners = <Span*>PyMem_Malloc(BLOCK_ROWS * sizeof(Span)), []
        if self.spans == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.spans)

    def __len__(self):
        return len(self.owners)


cdef object view_converted(item, Span* span, what, Py_ssize_t row):
    try:
        # As `produce`, refuse a lone surrogate. A copy, or the caller's string would keep its UTF-8 for good.
        return view(str.encode(item) if isinstance(item, str) else item, span)
    except TypeError:
        if isinstance(item, float) and item != item:
            raise TypeError(f"row {row} of the {what} is NaN. Use None where one is missing") from None
        raise not_strings(what, f"{type(item).__name__}, as in row {row}") from None
    except UnicodeEncodeError as error:
        error.add_note(f"in row {row} of the {what}")
        raise


def blocks(items, what):
    """Yield the items in blocks. One that could change is copied as it is read."""
    cdef Objects block = Objects()
    cdef Py_ssize_t row = 0, size = 0
    cdef Span* span
    for item in items:
        span = &block.spans[len(block.owners)]
        if not view_in_place(<PyObject*>item, span):
            item = view_converted(item, span, what, row)
        block.owners.append(item)
        row += 1
        size += span.size
        if len(block.owners) == BLOCK_ROWS or size >= BLOCK_BYTES:
            yield block
            block, size = Objects(), 0
    yield block


def settled(items, Py_ssize_t most):
    """List the next keys of an iterator. A reader may yield one buffer again and again, with new contents."""
    cdef list keys = []
    for key in items:
        if key is not None and not isinstance(key, (bytes, str)):
            try:
                key = to_bytes(key)
            except TypeError:
                pass  # to be refused in its turn, with its index
        keys.append(key)
        if len(keys) == most:
            break
    return keys
