from libc.stdint cimport uint32_t

from .batch cimport BATCH_KEYS, Batch, Found, Jumps, add_jump, find_names, land, place_as_java, place_in_pools
from .fields cimport Field
from .hashes cimport masked_modulo, murmur2
from .key_rule cimport COUNTS, KeyRule, Needs
from .layout cimport Layout, Layouts, Pool, jump_within, member
from .names cimport Names
from .record cimport NEEDS_FIELD, SPREAD, Record
from .traffic cimport FIRST_LISTED, UNLISTED, Traffic


cdef class HotKeyRule(KeyRule):
    """The modes `isolate` and `subkey`. Its layout has a pool for each listed key.

    Under `isolate` two more follow: the unreserved partitions, and a 1 or 0 for each partition
    that says whether it is reserved.
    """

    cdef bint isolates
    cdef Names listed
    cdef Traffic traffic

    def __cinit__(self, str mode, list listed, Field subkey):
        self.isolates = {"isolate": True, "subkey": False}[mode]
        self.listed, self.field, self.layouts = Names(listed), subkey, Layouts()
        self.traffic = Traffic(self.listed)

    cdef Needs needs(self) noexcept:
        return COUNTS

    def shares(self):
        return self.traffic.shares()

    cdef int choose(self, Record* record) noexcept nogil:
        cdef uint32_t hash = 0, mark = UNLISTED
        cdef int listed = -1, partition = SPREAD
        if record.routed.data != NULL:
            hash = murmur2(record.routed.data, record.routed.size)
            listed = self.listed.find(record.routed, hash)
            partition = masked_modulo(hash, record.partitions)

        cdef Pool* pools = (<Layout>record.layout).pools
        if listed >= 0:
            mark, record.pool, partition = FIRST_LISTED + listed, &pools[listed], SPREAD
            if self.isolates and record.pool.size == 1:
                partition = member(record.pool, 0)
            elif not record.has_field:
                return NEEDS_FIELD
            elif record.field.data != NULL:
                partition = jump_within(record.pool, murmur2(record.field.data, record.field.size))
        elif self.isolates:
            record.pool = &pools[self.traffic.listed_count]
            if partition != SPREAD and member(record.pool + 1, partition):
                partition = jump_within(record.pool, hash)
        self.traffic.count(&mark, 1, record.partitions)
        return partition

    cdef void choose_many(self, Batch* batch) noexcept nogil:
        cdef const Pool* pools = (<Layout>batch.layout).pools
        cdef Found listed
        cdef int row, position
        place_as_java(batch, batch.partitions)
        if self.isolates:
            leave_reserved(batch, &pools[self.traffic.listed_count])
        find_names(batch, &batch.routed, self.listed, &listed)
        place_in_pools(batch, &listed, pools, self.field)
        for row in range(BATCH_KEYS):
            batch.marks[row] = UNLISTED
        for position in range(listed.count):
            batch.marks[listed.rows[position]] = FIRST_LISTED + listed.names[position]

    cdef void count_many(self, const uint32_t* marks, int count, int partitions) noexcept nogil:
        self.traffic.count(marks, count, partitions)


cdef void leave_reserved(Batch* batch, const Pool* unreserved) noexcept nogil:
    cdef const int* is_reserved = unreserved[1].members
    cdef int[BATCH_KEYS] rows
    cdef int row, position, count = 0
    cdef Jumps jumps
    jumps.count = 0
    for row in range(batch.keys.count):
        rows[count] = row
        count += is_reserved[batch.answers[row]]
    for position in range(count):
        add_jump(&jumps, rows[position], unreserved, batch.routed.hashes[rows[position]])
    land(batch, &jumps)
