from libc.stdint cimport uint32_t

from .fields cimport Field
from .hashes cimport masked_modulo, murmur2
from .layout cimport Layout, Pool, jump_within, member
from .loads cimport Loads
from .names cimport Names
from .rule cimport NEEDS_FIELD, SPREAD, Record, Rule
from .spinlock cimport lock, unlock
from .traffic cimport Traffic

cdef enum Mode:
    ISOLATE
    SUBKEY
    LEAST_LOADED


cdef class HotKeyRule(Rule):
    """Under `isolate` and `subkey` its layout has a pool for each listed key.

    Under `isolate` two more follow: the unreserved partitions, and a 1 or 0 for each partition
    that says whether it is reserved.
    """

    cdef Mode mode
    cdef Names listed
    cdef Traffic traffic

    def _use(self, str mode, list listed, Field subkey):
        self.mode = {"isolate": ISOLATE, "subkey": SUBKEY, "spread": LEAST_LOADED}[mode]
        self.listed, self.field, self.uses_layout = Names(listed), subkey, True
        self.traffic, self.learns = Traffic(self.listed, self.mode == LEAST_LOADED), True

    def hot_keys(self):
        """Return the hot keys, listed or found, with each one's estimated share of the recent records."""
        return dict(sorted(self.traffic.shares().items(), key=lambda item: -item[1]))

    cdef int choose(self, Record* record) noexcept nogil:
        cdef uint32_t hash = 0
        cdef int listed = -1, partition = SPREAD, emptiest
        if record.routed.data != NULL:
            hash = murmur2(record.routed.data, record.routed.size)
            listed = self.listed.find(record.routed, hash)
            partition = masked_modulo(hash, record.partitions)

        cdef Pool* pools = (<Layout>record.layout).pools
        if self.mode == ISOLATE:
            record.pool = &pools[self.traffic.listed_count]
            if listed >= 0:
                partition = member(&pools[listed], 0)
            elif partition != SPREAD and member(record.pool + 1, partition):
                partition = jump_within(record.pool, hash)
        elif self.mode == SUBKEY and listed >= 0:
            if not record.has_field:
                return NEEDS_FIELD
            record.pool = &pools[listed]
            partition = SPREAD
            if record.field.data != NULL:
                partition = jump_within(record.pool, murmur2(record.field.data, record.field.size))

        lock(&self.traffic.spinlock)
        cdef bint is_hot = self.traffic.count(record.routed, hash, listed, record.partitions)
        if self.mode == LEAST_LOADED and partition != SPREAD:
            emptiest = (<Loads>record.layout).least(record) if is_hot else -1
            partition = emptiest if emptiest >= 0 else partition
            (<Loads>record.layout).add(partition)
        unlock(&self.traffic.spinlock)
        return partition
