"""The rules of other Kafka clients: a hash, a way to reduce it, and a policy for empty and absent keys."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport llabs

from .hashes cimport masked_modulo, murmur2, scramble
from .key_rule cimport ORDER, PYTHON, KeyRule, Needs
from .record cimport NEEDS_PYTHON, SPREAD, Record, has_leader
from .spans cimport Span, copy
from .spinlock cimport Spinlock, lock, unlock

from secrets import randbits

import mmh3


cdef extern from "kernels/crc32.h" nogil:
    void prepare_crc32 "kp_crc32_prepare"()
    uint32_t crc32 "kp_crc32"(const uint8_t* key, size_t size)

cdef extern from "kernels/kafkajs.h" nogil:
    uint32_t kafkajs_murmur2 "kp_kafkajs_murmur2"(const uint8_t* key, size_t size)

cdef extern from "kernels/hashcode.h" nogil:
    uint32_t hashcode "kp_hashcode"(const uint8_t* key, size_t size)

prepare_crc32()
cdef object murmur3 = mmh3.mmh3_32_uintdigest


cdef inline uint32_t fnv1a(Span key) noexcept nogil:
    cdef uint32_t hash = 0x811c9dc5U
    for position in range(key.size):
        hash = (hash ^ key.data[position]) * 0x01000193U
    return hash


cdef class HashRule(KeyRule):
    # Keys shorter than this are spread. An absent key counts as -1, and is otherwise hashed as empty.
    cdef int shortest_hashed

    def __cinit__(self, *, int shortest_hashed=0):
        self.shortest_hashed = shortest_hashed

    cdef int choose(self, Record* record) noexcept nogil:
        if (-1 if record.routed.data == NULL else record.routed.size) < self.shortest_hashed:
            return SPREAD
        return self.reduce(record.routed, record.partitions)

    cdef int reduce(self, Span key, int partitions) noexcept nogil:
        return masked_modulo(murmur2(key.data, key.size), partitions)


cdef class Crc32Rule(HashRule):
    cdef int reduce(self, Span key, int partitions) noexcept nogil:
        return crc32(key.data, key.size) % <uint32_t>partitions


cdef class Fnv1aRule(HashRule):
    cdef int reduce(self, Span key, int partitions) noexcept nogil:
        return <uint32_t>llabs(<int64_t><int32_t>fnv1a(key)) % <uint32_t>partitions


cdef class MaskedFnv1aRule(HashRule):
    cdef int reduce(self, Span key, int partitions) noexcept nogil:
        return masked_modulo(fnv1a(key), partitions)


cdef class KafkajsRule(HashRule):
    cdef int reduce(self, Span key, int partitions) noexcept nogil:
        return masked_modulo(kafkajs_murmur2(key.data, key.size), partitions)


cdef class HashcodeRule(HashRule):
    cdef int reduce(self, Span key, int partitions) noexcept nogil:
        # The mask turns 2^31 into 0, as Kafka's Utils.abs does, and changes nothing else.
        return masked_modulo(<uint32_t>llabs(<int64_t><int32_t>hashcode(key.data, key.size)), partitions)


cdef class Murmur3Rule(KeyRule):
    cdef Needs needs(self) noexcept:
        return PYTHON

    cdef int choose(self, Record* record) noexcept nogil:
        return SPREAD if record.routed.data == NULL else NEEDS_PYTHON

    cdef int ask(self, Record* record, object value, object headers) except -1:
        return masked_modulo(murmur3(copy(record.routed)), record.partitions)


cdef class RandomRule(KeyRule):
    cdef uint64_t draws
    cdef Spinlock spinlock

    def __cinit__(self):
        self.draws = randbits(64)

    cdef Needs needs(self) noexcept:
        return ORDER

    cdef int choose(self, Record* record) noexcept nogil:
        if record.routed.data == NULL:
            return SPREAD
        lock(&self.spinlock)
        self.draws += 1
        cdef int partition = scramble(self.draws) % <uint64_t>record.partitions
        unlock(&self.spinlock)
        return partition if has_leader(record, partition) else SPREAD
