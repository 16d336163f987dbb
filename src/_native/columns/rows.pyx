"""A stretch of a table in which no column passes from one block to the next."""

cimport cython
from cpython cimport array
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from .arrow cimport Chunk
from .objects cimport Objects


@cython.final
cdef class Rows:
    def __cinit__(self, int64_t length, times, key, value, *headers):
        """Each column is None, or a block with the position in it of the first row."""
        strings = [key, value, *headers]
        self.owners, self.width = [times, *strings], len(strings)
        for block, first in filter(None, self.owners):
            if not 0 <= first <= first + length <= len(block):
                raise IndexError("rows outside their block")
        self.columns = <Cells*>PyMem_Calloc(self.width, sizeof(Cells))
        if self.columns == NULL:
            raise MemoryError
        for column, part in enumerate(strings):
            if part is not None:
                point_at(&self.columns[<int>column], part[0], part[1])
        if times is not None:
            if times[0].typecode != "q":
                raise TypeError("times must be 64-bit integers")
            self.times = (<array.array?>times[0]).data.as_longlongs + <int64_t>times[1]
        self.length = length

    def __dealloc__(self):
        PyMem_Free(self.columns)


cdef int point_at(Cells* cells, block, int64_t first) except -1:
    cells.first = first
    if type(block) is Chunk:
        cells.arrow = &(<Chunk>block).column
    else:
        cells.spans = (<Objects?>block).spans
    return 0
