from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport UINT16_MAX, int32_t, uint16_t

from .hashes cimport murmur2
from .key_rule cimport KeyRule
from .layout cimport Layout, Layouts
from .record cimport SPREAD, Record


cdef extern from "kernels/slots.h" nogil:
    enum:
        SLOT_BITS "KP_SLOT_BITS"
        SLOTS "KP_SLOTS"
    int assign_slots "kp_assign_slots"(const double* weights, int32_t partitions, uint16_t* owners)


def slot_owners(const double[::1] weights not None):
    """Return the partition that owns each slot, as 16-bit numbers."""
    if not 1 <= len(weights) <= UINT16_MAX or not max(weights) > 0:
        raise ValueError("there must be a weight above zero, and at most 65535 weights")
    cdef bytes table = PyBytes_FromStringAndSize(NULL, SLOTS * sizeof(uint16_t))
    cdef uint16_t* owners = <uint16_t*>PyBytes_AS_STRING(table)
    cdef const double* first = &weights[0]
    cdef int status
    with nogil:
        status = assign_slots(first, <int32_t>weights.shape[0], owners)
    if status < 0:
        raise MemoryError
    return table


cdef class Slots(Layout):
    cdef bytes table
    cdef const uint16_t* owners

    def __init__(self, int partitions, bytes table not None, list keyless_round):
        Layout.__init__(self, partitions, [keyless_round])
        self.table = table
        self.owners = <const uint16_t*>PyBytes_AS_STRING(table)


cdef class WeightedRule(KeyRule):
    def __cinit__(self):
        self.layouts = Layouts()

    cdef int choose(self, Record* record) noexcept nogil:
        if record.routed.data == NULL:
            record.pool = (<Slots>record.layout).pools
            return SPREAD
        slot = murmur2(record.routed.data, record.routed.size) >> (32 - SLOT_BITS)
        return (<Slots>record.layout).owners[slot]
