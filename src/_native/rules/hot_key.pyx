from libc.stdint cimport uint32_t

from .fields cimport Field
from .hashes cimport masked_modulo, murmur2
from .key_rule cimport ORDER, KeyRule, Needs
from .layout cimport Layout, Layouts, Pool, jump_within, member
from .names cimport Names
from .record cimport NEEDS_FIELD, SPREAD, Record
from .spinlock cimport lock, unlock
from .traffic cimport Traffic

cdef enum Mode:
    ISOLATE
    SUBKEY


cdef class HotKeyRule(KeyRule):
    """The modes `isolate` and `subkey`. Its layout has a pool for each listed key.

    Under `isolate` two more follow: the unreserved partitions, and a 1 or 0 for each partition
    that says whether it is reserved. A key with several is split as under `subkey`.
    """

    cdef Mode mode
    cdef Names listed
    cdef Traffic traffic

    def __cinit__(self, str mode, list listed, Field subkey):
        self.mode = {"isolate": ISOLATE, "subkey": SUBKEY}[mode]
        self.listed, self.field, self.layouts = Names(listed), subkey, Layouts()
        self.traffic = Traffic(self.listed)

    cdef Needs needs(self) noexcept:
        return ORDER

    def shares(self):
        return self.traffic.shares()

    cdef int choose(self, Record* record) noexcept nogil:
        cdef uint32_t hash = 0
        cdef int listed = -1, partition = SPREAD
        if record.routed.data != NULL:
            hash = murmur2(record.routed.data, record.routed.size)
            listed = self.listed.find(record.routed, hash)
            partition = masked_modulo(hash, record.partitions)

        cdef Pool* pools = (<Layout>record.layout).pools
        if listed >= 0 and (self.mode == SUBKEY or pools[listed].size > 1):
            if not record.has_field:
                return NEEDS_FIELD
            record.pool = &pools[listed]
            partition = SPREAD
            if record.field.data != NULL:
                partition = jump_within(record.pool, murmur2(record.field.data, record.field.size))
        elif self.mode == ISOLATE:
            record.pool = &pools[self.traffic.listed_count]
            if listed >= 0:
                partition = member(&pools[listed], 0)
            elif partition != SPREAD and member(record.pool + 1, partition):
                partition = jump_within(record.pool, hash)

        lock(&self.traffic.spinlock)
        self.traffic.count(listed, record.partitions)
        unlock(&self.traffic.spinlock)
        return partition
