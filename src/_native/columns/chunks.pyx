"""Places the rows of an Arrow chunk without the GIL. A dictionary's values are each placed once."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..rules.batch cimport BATCH_KEYS, PENDING, Batch, start_batch
from ..rules.key_rule cimport COUNTS, PYTHON
from ..rules.record cimport SPREAD, Record, start_record
from ..rules.rule cimport decide
from ..rules.spans cimport Span, absent, copy
from .arrow cimport Chunk, Column, is_null, read_indices, read_key
from .blocks cimport Block, gather_rows, prefetch_stretch
from .bulk cimport ColumnPlacer


@cython.final
cdef class ChunkPlacer:
    """Takes the result's next rows. Make none while another is filling, as the result may move."""

    cdef ColumnPlacer placer
    cdef Chunk chunk
    cdef Py_ssize_t base
    # For each value of a dictionary, and then for an index that names none.
    cdef int32_t* value_answers
    cdef uint32_t* value_marks

    def __cinit__(self, ColumnPlacer placer not None, Chunk chunk not None):
        cdef Column values = chunk.column
        cdef size_t size = (values.strings.length + 1) * sizeof(int32_t)
        self.placer, self.chunk, self.base = placer, chunk, placer.extend(chunk.column.length)
        if values.index_format and placer.needs <= COUNTS and values.strings.length <= values.length:
            values.index_format, values.length = 0, values.strings.length
            self.value_answers = <int32_t*>PyMem_Malloc(size * (2 if placer.needs == COUNTS else 1))
            if self.value_answers == NULL:
                raise MemoryError
            if placer.needs == COUNTS:
                self.value_marks = <uint32_t*>self.value_answers + values.length + 1
            with nogil:
                self.place_values(&values)

    def __dealloc__(self):
        PyMem_Free(self.value_answers)

    def __len__(self):
        return self.chunk.column.length

    cdef void place_values(self, const Column* values) noexcept nogil:
        cdef int64_t first = 0
        cdef Block block
        cdef Batch batch
        while first < values.length:
            start_batch(&batch, self.placer.kernels, self.value_answers + first)
            gather_rows(&batch, &block, values, first, values.length - first)
            self.placer.answer(&batch)
            if self.value_marks != NULL:
                memcpy(self.value_marks + first, &batch.marks[0], batch.keys.count * sizeof(uint32_t))
            first += batch.keys.count
        self.value_answers[first] = PENDING
        if self.value_marks != NULL:
            self.value_marks[first] = 0

    cdef bint look_up(self, Batch* batch, int64_t first, int count) noexcept nogil:
        """Give rows their values' answers, and return False if some are left PENDING."""
        cdef const Column* column = &self.chunk.column
        cdef const int32_t* answers = self.value_answers
        cdef int32_t* out = batch.answers
        cdef uint64_t none = column.strings.length
        cdef int64_t[BATCH_KEYS] indices
        cdef int32_t signs = 0
        cdef int row
        read_indices(column, first, count, indices)
        for row in range(0 if column.index_validity == NULL else count):
            indices[row] |= -<int64_t>is_null(column.index_validity, column.index_offset + first + row)
        for row in range(count):
            out[row] = answers[min(<uint64_t>indices[row], none)]
            signs |= out[row]
        for row in range(0 if self.value_marks == NULL else count):
            batch.marks[row] = self.value_marks[min(<uint64_t>indices[row], none)]
        return signs >= 0

    def fill(self, int64_t first, int64_t end, bint in_order):
        """Place the rows from `first` to `end` without the GIL, and return whether that finished them.

        Threads may fill separate rows at once, with `in_order` false. `finish` does what is left.
        """
        cdef int32_t* out = self.checked_rows(first, end)
        cdef bint finished = True, is_settled
        cdef int64_t row
        cdef int count
        cdef Block block
        cdef Batch batch
        if self.placer.needs == PYTHON:
            for row in range(first, end):
                out[row] = PENDING
            return False
        with nogil:
            while first < end:
                start_batch(&batch, self.placer.kernels, out + first)
                prefetch_stretch(out + first, BATCH_KEYS * sizeof(int32_t))
                if self.value_answers != NULL:
                    count = <int>min(end - first, <int64_t>BATCH_KEYS)
                    is_settled = self.look_up(&batch, first, count)
                else:
                    gather_rows(&batch, &block, &self.chunk.column, first, end - first)
                    is_settled, count = self.placer.answer(&batch), batch.keys.count
                self.placer.count(&batch, count)
                for row in range(first, first if is_settled else first + count):
                    if out[row] == PENDING:
                        out[row] = self.place_row(row, in_order)
                        finished &= out[row] != PENDING
                first += count
        return finished

    def finish(self, int64_t first, int64_t end):
        """Place, in order, the rows that need a turn or Python, and raise for the first that is bad."""
        cdef int32_t* out = self.checked_rows(first, end)
        cdef int64_t row
        cdef Span key
        for row in range(first, end):
            if out[row] == PENDING and self.placer.needs != PYTHON:
                out[row] = self.place_row(row, True)
            if out[row] == PENDING:
                if not read_key(&self.chunk.column, row, &key):
                    raise ValueError(f"the Arrow column has a bad offset or index at row {self.base + row}")
                out[row] = self.placer.place_alone(copy(key), self.base + row)

    cdef int32_t* checked_rows(self, int64_t first, int64_t end) except? NULL:
        if not 0 <= first <= end <= min(self.chunk.column.length, len(self.placer.answers) - self.base):
            raise IndexError("rows outside the chunk or the result")
        return <int32_t*>self.placer.answers.data.as_ints + self.base

    cdef inline int place_row(self, int64_t row, bint in_order) noexcept nogil:
        """Return a row's partition, or PENDING if it needs Python or has to wait its turn."""
        cdef Span key
        cdef Record record
        # A row that waits is decided again, and must not be counted twice.
        if not read_key(&self.chunk.column, row, &key) or (key.data == NULL and not in_order):
            return PENDING
        start_record(&record, key, self.placer.partitions, <PyObject*>self.placer.layout, absent())
        cdef int partition = decide(self.placer.rule, key, &record)
        if partition == SPREAD and in_order:
            return self.placer.rule.keyless.spread(&record, key.size)
        return partition if partition >= 0 else PENDING
