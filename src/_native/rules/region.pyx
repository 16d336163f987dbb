from .fields cimport Field
from .hashes cimport murmur2
from .key_rule cimport KeyRule
from .layout cimport Layout, Layouts, jump_within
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
