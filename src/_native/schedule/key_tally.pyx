"""Counts records by key and partition, in a table of bounded size that is emptied into Arrow's buffers.

A pair may get more than one row, so whoever takes the rows must add them up. That bounds a record's cost,
whatever the keys are.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_GET_SIZE, PyByteArray_Resize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy, memset

from .messages cimport get

from confluent_kafka.cimpl import Message

cdef enum:
    ROW_BITS = 18
    ROW_MASK = (1 << ROW_BITS) - 1
    MOST_ROWS = ROW_MASK
    SLOTS = 2 << ROW_BITS
    MOST_PROBES = 8
    MOST_BYTES = 32 << 20
    #: `is_full` leaves room for this many more records.
    SPARE_ROWS = 8192


cdef inline uint64_t stirred(uint64_t state) noexcept:
    state *= 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 32)


cdef inline uint64_t hash_of(int32_t partition, const char* key, size_t size) noexcept:
    """No partitioner's hash would do, since the keys of one partition agree in part of it."""
    cdef uint64_t word = 0, state = stirred((<uint64_t>partition << 32) ^ size)
    cdef size_t at = 0
    while at + 8 < size:
        memcpy(&word, key + at, 8)
        state = stirred(state ^ word)
        at += 8
    if size >= 8:
        memcpy(&word, key + size - 8, 8)
    else:
        for at in range(size):
            word = word << 8 | <unsigned char>key[at]
    return stirred(stirred(state ^ word))


@cython.final
cdef class KeyTally:
    def __cinit__(self):
        self.slots = <uint32_t*>PyMem_Calloc(SLOTS, sizeof(uint32_t))
        self.ends = <int64_t*>PyMem_Calloc(MOST_ROWS + 1, sizeof(int64_t))
        self.counts = <int64_t*>PyMem_Calloc(MOST_ROWS, sizeof(int64_t))
        self.partitions = <int32_t*>PyMem_Calloc(MOST_ROWS, sizeof(int32_t))
        if self.slots == NULL or self.ends == NULL or self.counts == NULL or self.partitions == NULL:
            raise MemoryError
        self.text, self.keyless = bytearray(), {}

    def __dealloc__(self):
        PyMem_Free(self.slots)
        PyMem_Free(self.ends)
        PyMem_Free(self.counts)
        PyMem_Free(self.partitions)

    cdef int add(self, int32_t partition, const char* key, size_t size) except -1:
        if key == NULL:
            self.keyless[partition] = self.keyless.get(partition, 0) + 1
            return 0
        cdef uint64_t hashed = hash_of(partition, key, size)
        cdef uint32_t mark = <uint32_t>(hashed >> 32) & ~<uint32_t>ROW_MASK, row
        cdef uint32_t* slot = NULL
        cdef int probe
        for probe in range(MOST_PROBES):
            slot = &self.slots[(hashed + probe) & (SLOTS - 1)]
            if slot[0] == 0:
                break
            row = (slot[0] & ROW_MASK) - 1
            if (
                slot[0] ^ mark <= <uint32_t>ROW_MASK
                and self.partitions[row] == partition
                and self.ends[row + 1] - self.ends[row] == <int64_t>size
                and memcmp(PyByteArray_AS_STRING(self.text) + self.ends[row], key, size) == 0
            ):
                self.counts[row] += 1
                return 0
        row = self.rows
        if row == <uint32_t>MOST_ROWS:
            raise OverflowError("the tally is full")
        cdef int64_t end = self.ends[row] + <int64_t>size
        if end > PyByteArray_GET_SIZE(self.text):
            PyByteArray_Resize(self.text, 2 * end)
        memcpy(PyByteArray_AS_STRING(self.text) + self.ends[row], key, size)
        self.ends[row + 1], self.counts[row], self.partitions[row] = end, 1, partition
        self.rows += 1
        slot[0] = mark | self.rows
        return 0

    cdef bint has_room(self) noexcept:
        return self.rows < <uint32_t>(MOST_ROWS - SPARE_ROWS) and self.ends[self.rows] < MOST_BYTES

    @property
    def is_full(self):
        return not self.has_room()

    def add_all(self, list records):
        for record in records:
            if not isinstance(record, Message):
                raise TypeError(f"expected a Message, not {type(record).__name__}")
            partition, key = get.partition(record, NULL), get.key(record, NULL)
            if key is None:
                self.add(partition, NULL, 0)
            else:
                self.add(partition, <bytes?>key, len(key))

    def take(self):
        """Empty it. Return the number of rows, then the offsets and text of keys, partitions and counts."""
        cdef Py_ssize_t rows = self.rows
        taken = (
            rows,
            (<char*>self.ends)[:(rows + 1) * sizeof(int64_t)],
            PyByteArray_AS_STRING(self.text)[:self.ends[rows]],
            (<char*>self.partitions)[:rows * sizeof(int32_t)],
            (<char*>self.counts)[:rows * sizeof(int64_t)],
        )
        memset(self.slots, 0, SLOTS * sizeof(uint32_t))
        self.rows = 0
        return taken

    def keyless_counts(self):
        """Return how many records of each partition had no key. `take` leaves these alone."""
        return self.keyless.copy()
