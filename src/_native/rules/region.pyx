from libc.stdint cimport int32_t

from .batch cimport BATCH_KEYS, PENDING, Batch, Found, cut_all, find_names, hashes_of
from .fields cimport Field
from .hashes cimport murmur2
from .key_rule cimport KeyRule
from .layout cimport Layout, Layouts, Pool, jump_within, member
from .names cimport Names
from .record cimport NEEDS_FIELD, REFUSED, SPREAD, Record


cdef class RegionRule(KeyRule):
    """Its layout has a pool for each named region, and then one for `*`."""

    cdef Names names
    cdef int others

    def __cinit__(self, Field field not None, list names, *, bint has_others):
        self.field, self.names, self.layouts = field, Names(names), Layouts()
        self.others = len(names) if has_others else -1

    cdef int choose(self, Record* record) noexcept nogil:
        if not record.has_field:
            return NEEDS_FIELD
        cdef int region = -1
        if record.field.data != NULL:
            region = self.names.find(record.field, murmur2(record.field.data, record.field.size))
        if region < 0:
            region = self.others
        if region < 0:
            return REFUSED
        record.pool = &(<Layout>record.layout).pools[region]
        if record.routed.data == NULL:
            return SPREAD
        return jump_within(record.pool, murmur2(record.routed.data, record.routed.size))

    cdef void choose_many(self, Batch* batch) noexcept nogil:
        cdef const Pool* pools = (<Layout>batch.layout).pools
        cdef int32_t* answers = batch.answers
        cdef int32_t[BATCH_KEYS] regions, sizes
        cdef int row, position, others = self.others, count = batch.keys.count
        cdef int32_t others_size = 1 if others < 0 else pools[others].size
        cdef Found named
        cut_all(batch, self.field, &batch.field)
        find_names(batch, &batch.field, self.names, &named)
        for row in range(count):
            regions[row], sizes[row] = others, others_size
        for position in range(named.count):
            row = named.rows[position]
            regions[row], sizes[row] = named.names[position], pools[named.names[position]].size
        batch.kernels.jump(hashes_of(batch, &batch.routed), sizes, count, answers)
        for row in range(count):
            answers[row] = PENDING if regions[row] < 0 else member(&pools[regions[row]], answers[row])
