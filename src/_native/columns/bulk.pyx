"""Places many keys into one result: objects under the GIL, and Arrow chunks without it."""

cimport cython
from cpython cimport array
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.object cimport PyObject
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t

from .arrow cimport NULLS, OFFSETS, VIEWS, Chunk, Column, Strings, is_null, read_key, start_of
from .blocks cimport (
    BLOCK_KEYS,
    VECTOR_NAME,
    Block,
    Divisor,
    Kernel,
    Keys,
    best_kernel,
    divisor_for,
    prefer_huge_pages,
    prefetch,
    scalar_kernel,
    stage,
    staged,
)
from ..rules.fields cimport Field
from ..rules.java cimport JavaRule
from ..rules.key_rule cimport NOTHING, PYTHON
from ..rules.layout cimport Layout
from ..rules.record cimport SPREAD, Record, start_record
from ..rules.rule cimport Rule, checked_count, decide, place_key
from ..rules.spans cimport Span, absent, copy, view_in_place

import array

cdef enum:
    # In the result while it is being filled: a row for the next, slower pass.
    PENDING = -1
    PREFETCH_AHEAD = 16

cdef Kernel kernel = best_kernel()


def kernels():
    """Return the murmur2 kernels that this processor can run. The last is the default."""
    return ["scalar"] if best_kernel() == scalar_kernel else ["scalar", VECTOR_NAME.decode()]


def use_kernel(str name):
    """Switch kernels, for tests and benchmarks."""
    global kernel
    if name not in kernels():
        raise ValueError(f"this processor has the kernels {kernels()}")
    kernel = scalar_kernel if name == "scalar" else best_kernel()


cdef bint point_into(const Strings* strings, int64_t first, Block* block, Keys* keys) noexcept nogil:
    """Describe a block of rows where they lie. Return False if their offsets do not allow it."""
    cdef int64_t base = start_of(strings, first), room = strings.data_size - base, start, end
    cdef const int32_t* offsets = <const int32_t*>strings.rows + strings.offset + first
    cdef uint32_t signs = 0, limit = <uint32_t>min(room, <int64_t>INT32_MAX), near, far
    cdef int position
    if base < 0 or room < 0:
        return False
    if strings.form == OFFSETS:  # the usual form, written so that compilers vectorize it
        for position in range(keys.count):
            near = <uint32_t>offsets[position] - <uint32_t>base
            far = <uint32_t>offsets[position + 1] - <uint32_t>base
            block.starts[position], block.sizes[position] = near, far - near
            signs |= near | far | (far - near) | (limit - far)
    else:
        for position in range(keys.count):
            start, end = start_of(strings, first + position), start_of(strings, first + position + 1)
            if not base <= start <= end <= base + limit:
                return False
            block.starts[position], block.sizes[position] = <uint32_t>(start - base), <uint32_t>(end - start)
    keys.data, keys.data_size = strings.data + base, limit
    return signs >> 31 == 0


cdef int raise_for_key(error, Py_ssize_t position) except -1:
    error.add_note(f"for the key at index {position}")
    raise error


cdef bint needs_only_key(Field field):
    return field is None or field.in_key


@cython.final
cdef class ColumnPlacer:
    """One call of `partition_many`."""

    cdef array.array answers
    cdef Py_ssize_t size
    cdef Rule rule
    cdef Layout layout
    cdef int given_count, partitions
    cdef Divisor divisor
    cdef bint uses_kernel
    cdef bint is_native
    cdef readonly bint is_parallel

    def __init__(self, Rule rule not None, partitions):
        self.rule, self.answers = rule, array.array("i")
        self.given_count = checked_count(partitions)
        rule.check_count(self.given_count)
        self.partitions = rule.count_in_use(self.given_count)
        self.divisor = divisor_for(self.partitions)
        self.layout = rule.layout_for(self.partitions)
        self.is_native = rule.key_rule.needs() != PYTHON
        self.is_native &= needs_only_key(rule.route) and needs_only_key(rule.key_rule.field)
        self.is_parallel = self.is_native and rule.key_rule.needs() == NOTHING
        self.uses_kernel = self.is_native and type(rule.key_rule) is JavaRule

    def reserve(self, Py_ssize_t count):
        """Size the result once. Growing it later would copy it, because of the hint."""
        if count > len(self.answers):
            array.resize(self.answers, count)
            prefer_huge_pages(self.answers.data.as_ints, count * sizeof(int32_t))

    def extend(self, Py_ssize_t count):
        """Make room for more answers, and return the position of the first."""
        self.size += count
        if self.size > len(self.answers):
            array.resize_smart(self.answers, self.size)
        return self.size - count

    def result(self):
        del self.answers[self.size:]
        return self.answers

    cdef inline Span routed(self, Span key) noexcept nogil:
        return key if self.rule.route is None else self.rule.route.cut(key)

    cdef int place_objects(self, list keys, Py_ssize_t first, int count, Py_ssize_t base) except -1:
        """Place those keys of a block that no kernel has."""
        cdef int32_t* out = <int32_t*>self.answers.data.as_ints + base
        cdef Py_ssize_t position = first
        cdef Rule rule = self.rule
        try:
            for position in range(first, first + count):
                if not self.uses_kernel or out[position] == PENDING:
                    key = keys[position]
                    out[position] = place_key(rule, <PyObject*>key, None, None, self.given_count, absent())
        except (TypeError, ValueError) as error:
            raise_for_key(error, base + position)
        return 0

    def add_list(self, list keys not None):
        cdef Py_ssize_t total = len(keys), base = self.extend(total), first = 0
        cdef int32_t* out = <int32_t*>self.answers.data.as_ints + base
        cdef int count
        while first < total:
            count = <int>min(total - first, <Py_ssize_t>BLOCK_KEYS)
            if not self.uses_kernel or not self.hash_objects(keys, first, count, out + first):
                self.place_objects(keys, first, count, base)
            first += count
            PyErr_CheckSignals()

    cdef bint hash_objects(self, list keys, Py_ssize_t first, int count, int32_t* out) except -1:
        """Run the kernel on a block of a list, and return whether it could take every key."""
        cdef Block block
        cdef bint[BLOCK_KEYS] taken
        cdef bint all_taken = True
        cdef Span key
        cdef int position
        block.used = 0
        with cython.critical_section(keys):
            if first + count > PyList_GET_SIZE(keys):
                raise RuntimeError("the list of keys changed size while it was being placed")
            for position in range(count):
                if first + position + PREFETCH_AHEAD < PyList_GET_SIZE(keys):
                    prefetch(PyList_GET_ITEM(keys, first + position + PREFETCH_AHEAD))
                if not view_in_place(<PyObject*>PyList_GET_ITEM(keys, first + position), &key):
                    key = absent()
                taken[position] = stage(&block, position, self.routed(key))
                all_taken &= taken[position]
        kernel(staged(&block, count), self.divisor, out)
        for position in range(0 if all_taken else count):
            if not taken[position]:
                out[position] = PENDING
        return all_taken

    def fill(self, Chunk chunk not None, Py_ssize_t base, int64_t first, int64_t end, bint in_order):
        """Place the rows from `first` to `end` without the GIL, and return whether that finished them.

        Threads may fill separate rows at once, with `in_order` false. `finish` does what is left.
        """
        cdef int32_t* out = self.checked_rows(chunk, base, first, end)
        cdef bint finished = True
        cdef int64_t row
        cdef int count
        with nogil:
            while first < end:
                count = <int>min(end - first, <int64_t>BLOCK_KEYS)
                if not (self.uses_kernel and self.hash_rows(&chunk.column, first, count, out + first)):
                    for row in range(first, first + count):
                        if not self.uses_kernel or out[row] == PENDING:
                            out[row] = self.place_row(&chunk.column, row, in_order)
                            finished &= out[row] != PENDING
                first += count
        return finished

    def finish(self, Chunk chunk not None, Py_ssize_t base, int64_t first, int64_t end):
        """Place, in order, the rows that need a turn or Python, and raise for the first that is bad."""
        cdef int32_t* out = self.checked_rows(chunk, base, first, end)
        cdef int64_t row
        cdef Span key
        for row in range(first, end):
            if out[row] == PENDING:
                out[row] = self.place_row(&chunk.column, row, True)
            if out[row] == PENDING:
                if not read_key(&chunk.column, row, &key):
                    raise ValueError(f"the Arrow column has a bad offset or index at row {base + row}")
                try:
                    out[row] = self.rule.place(copy(key), None, None, self.given_count, absent())
                except (TypeError, ValueError) as error:
                    raise_for_key(error, base + row)

    cdef int32_t* checked_rows(self, Chunk chunk, Py_ssize_t base, int64_t first, int64_t end) except? NULL:
        if not (0 <= first <= end <= chunk.column.length and 0 <= base <= len(self.answers) - end):
            raise IndexError("rows outside the chunk or the result")
        return <int32_t*>self.answers.data.as_ints + base

    cdef bint hash_rows(self, const Column* column, int64_t first, int count, int32_t* out) noexcept nogil:
        """Run the kernel on a block of a column, and return whether it could take every row."""
        cdef const Strings* strings = &column.strings
        cdef Block block
        cdef Keys keys = staged(&block, count)
        cdef bint[BLOCK_KEYS] taken
        cdef bint all_taken = True
        cdef Span key
        cdef int position
        cdef bint in_place = not column.index_format and self.rule.route is None
        in_place &= strings.form != NULLS and strings.form != VIEWS
        if in_place and point_into(strings, first, &block, &keys):
            for position in range(0 if strings.validity == NULL else count):
                taken[position] = not is_null(strings.validity, strings.offset + first + position)
                all_taken &= taken[position]
        else:
            keys, block.used = staged(&block, count), 0
            for position in range(count):
                if not read_key(column, first + position, &key):
                    key = absent()
                taken[position] = stage(&block, position, self.routed(key))
                all_taken &= taken[position]
        kernel(keys, self.divisor, out)
        for position in range(0 if all_taken else count):
            if not taken[position]:
                out[position] = PENDING
        return all_taken

    cdef inline int place_row(self, const Column* column, int64_t row, bint in_order) noexcept nogil:
        """Return a row's partition, or PENDING if it needs Python or has to wait its turn."""
        cdef Span key
        if not (self.is_native and read_key(column, row, &key)):
            return PENDING
        cdef Record record
        start_record(&record, key, self.partitions, <PyObject*>self.layout, absent())
        cdef int partition = decide(self.rule, key, &record)
        if partition == SPREAD and in_order:
            return self.rule.keyless.spread(&record, key.size)
        return partition if partition >= 0 else PENDING
