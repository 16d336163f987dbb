"""Places many keys into one result, a batch at a time. Keys that a batch cannot settle are placed alone."""

cimport cython
from cpython cimport array
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.stdint cimport int32_t
from libc.string cimport strcmp

from ..rules.batch cimport BATCH_KEYS, PENDING, Keys, answer_all, cut_all, key_at, set_odd, start_batch
from ..rules.fields cimport Field
from ..rules.frames cimport may_be_framed
from ..rules.key_rule cimport COUNTS, ORDER, PYTHON, IgnoreKey
from ..rules.rule cimport checked_count, place_key
from ..rules.spans cimport absent
from .blocks cimport Block, gather_objects, prefer_huge_pages
from .kernels cimport current

import array


cdef bint needs_only_key(Field field):
    return field is None or field.in_key


cdef void set_framed_odd(Batch* batch) noexcept nogil:
    cdef Keys keys = batch.keys
    cdef int row
    for row in range(keys.count):
        # Few keys begin with a zero, so that is asked first.
        if keys.starts[row] < keys.data_size and keys.data[keys.starts[row]] == 0:
            if may_be_framed(key_at(&keys, row)):
                set_odd(batch, row)


@cython.final
cdef class ColumnPlacer:
    """One call of `partition_many`."""

    def __init__(self, Rule rule not None, partitions):
        self.rule, self.answers, self.kernels = rule, array.array("i"), current()
        self.given_count = checked_count(partitions)
        rule.check_count(self.given_count)
        self.partitions = rule.count_in_use(self.given_count)
        self.layout = rule.layout_for(self.partitions)
        is_native = needs_only_key(rule.route) and needs_only_key(rule.key_rule.field)
        self.needs = rule.key_rule.needs() if is_native else PYTHON
        self.ignores_keys = is_native and type(rule.key_rule) is IgnoreKey
        if self.ignores_keys:
            self.needs = ORDER

    @property
    def is_parallel(self):
        return self.needs <= COUNTS

    def reserve(self, Py_ssize_t count):
        """Size the result once. Growing it later would copy it, because of the hint."""
        if count > len(self.answers):
            array.resize(self.answers, count)
            prefer_huge_pages(self.answers.data.as_ints, count * sizeof(int32_t))

    cdef Py_ssize_t extend(self, Py_ssize_t count) except -1:
        """Make room for more answers, and return the position of the first."""
        self.size += count
        if self.size > len(self.answers):
            array.resize_smart(self.answers, self.size)
        return self.size - count

    def result(self):
        del self.answers[self.size:]
        return self.answers

    cdef bint answer(self, Batch* batch) noexcept nogil:
        """Place the gathered keys, and return False if some are left PENDING."""
        cdef int row, count = batch.keys.count
        cdef int32_t* answers = batch.answers
        batch.partitions, batch.layout = self.partitions, <PyObject*>self.layout
        cut_all(batch, self.rule.route, &batch.routed)
        if self.rule.frames is not None:
            set_framed_odd(batch)
        if self.needs == ORDER and batch.has_odd:  # an odd row must not be passed, nor its stand-in be seen
            answer_all(batch, PENDING)
            return False
        if self.ignores_keys:
            self.rule.keyless.spread_many(batch)
        else:
            self.rule.key_rule.choose_many(batch)
        if not (batch.has_odd or self.kernels.any_negative(answers, count)):
            return True
        for row in range(count):
            if batch.is_odd[row] or answers[row] < 0:
                answers[row], batch.marks[row] = PENDING, 0
        return False

    cdef void count(self, Batch* batch, int count) noexcept nogil:
        if self.needs == COUNTS:
            self.rule.key_rule.count_many(&batch.marks[0], count, self.partitions)

    cdef int place_alone(self, key, Py_ssize_t position) except -1:
        try:
            return place_key(self.rule, <PyObject*>key, None, None, self.given_count, absent())
        except (TypeError, ValueError) as error:
            error.add_note(f"for the key at index {position}")
            raise

    def add_objects(self, items, is_missing=None):
        """Place a list, a tuple, or a contiguous NumPy array of objects.

        `is_missing` is asked about each item that is not a key, and may say that it stands for None.
        """
        cdef Py_buffer view
        if type(items) is list or type(items) is tuple:
            self.take_objects(items, NULL, self.extend(len(items)), is_missing)
            return
        PyObject_GetBuffer(items, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
        try:
            if view.ndim != 1 or strcmp(view.format, b"O") != 0 or view.shape[0] != len(items):
                raise TypeError("not an array of objects")
            self.take_objects(items, view.buf, self.extend(view.shape[0]), is_missing)
        finally:
            PyBuffer_Release(&view)

    cdef int take_objects(self, items, void* array_items, Py_ssize_t base, is_missing) except -1:
        cdef int32_t* out = <int32_t*>self.answers.data.as_ints + base
        cdef Py_ssize_t total = self.size - base, first = 0, end, row
        cdef PyObject** pointers = <PyObject**>array_items
        cdef bint is_settled = False
        cdef Block block
        cdef Batch batch
        while first < total:
            end = min(first + BATCH_KEYS, total)
            if self.needs != PYTHON:
                start_batch(&batch, self.kernels, out + first)
                with cython.critical_section(items):
                    if array_items == NULL:
                        if PySequence_Fast_GET_SIZE(items) < total:
                            raise RuntimeError("the list of keys changed size while it was being placed")
                        pointers = PySequence_Fast_ITEMS(items)
                    gather_objects(&batch, &block, pointers + first, total - first)
                is_settled, end = self.answer(&batch), first + batch.keys.count
                self.count(&batch, batch.keys.count)
            for row in range(end if is_settled else first, end):
                if self.needs == PYTHON or out[row] == PENDING:
                    key = items[row]
                    if is_missing is not None and not isinstance(key, (str, bytes)):
                        key = None if key is None or is_missing(key) is True else key
                    out[row] = self.place_alone(key, base + row)
            first = end
            PyErr_CheckSignals()
        return 0
