from mmap import ACCESS_COPY, mmap

cimport cython
from libc.stdint cimport UINT16_MAX, int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from .batch cimport BATCH_KEYS, Batch, hashes_of
from .hashes cimport murmur2
from .key_rule cimport KeyRule
from .layout cimport Layout, Layouts
from .record cimport SPREAD, Record


cdef extern from "kernels/slots.h" nogil:
    enum:
        SLOT_BITS "KP_SLOT_BITS"
        SLOTS "KP_SLOTS"
    int owner_size "kp_owner_size"(int32_t partitions)
    size_t race_size "kp_race_size"(int32_t partitions)
    void assign_slots "kp_assign_slots"(const double* weights, int32_t partitions, void* race, void* owners)


cdef object mapped(size_t size):
    """Once `free` has seen a block of this size, glibc would keep up to twice that much for each thread."""
    try:
        return mmap(-1, size, access=ACCESS_COPY)
    except OSError as error:
        raise MemoryError from error


@cython.final
cdef class Table:
    """All that follows from the weights alone. It never changes, so topics share it."""

    cdef object __weakref__
    cdef readonly uint8_t[::1] owners  # of each slot: one byte up to 256 partitions, and two beyond
    cdef const int[::1] keyless_round
    cdef int partitions

    def __cinit__(self, const double[::1] weights not None, const int[::1] keyless_round not None):
        if not 1 <= len(weights) <= UINT16_MAX or not max(weights) > 0:
            raise ValueError("there must be a weight above zero, and at most 65535 weights")
        self.partitions, self.keyless_round = len(weights), keyless_round
        self.owners = mapped(SLOTS * owner_size(self.partitions))
        cdef uint8_t[::1] race = mapped(race_size(self.partitions))
        with nogil:
            assign_slots(&weights[0], self.partitions, &race[0], &self.owners[0])


@cython.final
cdef class Slots(Layout):
    """One topic's use of a table, with its own place in the keyless round."""

    cdef readonly Table table
    cdef const void* owners

    def __init__(self, Table table not None):
        Layout.__init__(self, table.partitions, [None])
        self.pools.members, self.pools.size = &table.keyless_round[0], len(table.keyless_round)
        self.table, self.owners = table, &table.owners[0]


cdef inline int owner_of(Slots slots, uint32_t hash) noexcept nogil:
    cdef uint32_t slot = hash >> (32 - SLOT_BITS)
    if owner_size(slots.partitions) == 1:
        return (<const uint8_t*>slots.owners)[slot]
    return (<const uint16_t*>slots.owners)[slot]


cdef class WeightedRule(KeyRule):
    def __cinit__(self):
        self.layouts = Layouts()

    cdef int choose(self, Record* record) noexcept nogil:
        if record.routed.data == NULL:
            record.pool = (<Slots>record.layout).pools
            return SPREAD
        return owner_of(<Slots>record.layout, murmur2(record.routed.data, record.routed.size))

    cdef void choose_many(self, Batch* batch) noexcept nogil:
        cdef const uint32_t* hashes = hashes_of(batch, &batch.routed)
        cdef int32_t[BATCH_KEYS] owners  # apart, so that the compiler knows that no store changes the layout
        cdef int row, count = batch.keys.count
        for row in range(count):
            owners[row] = owner_of(<Slots>batch.layout, hashes[row])
        memcpy(batch.answers, owners, count * sizeof(int32_t))
