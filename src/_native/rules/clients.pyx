"""The rules of other Kafka clients: a hash, a way to reduce it, and a policy for empty and absent keys."""

from libc.stdint cimport UINT32_MAX, int32_t, uint8_t, uint32_t, uint64_t

from .batch cimport (
    BATCH_KEYS,
    CRC32,
    FNV1A,
    HASHCODE,
    JAVA_MASK,
    KAFKAJS,
    MURMUR2,
    MURMUR3,
    PENDING,
    Batch,
    HashKind,
    Keys,
)
from .hashes cimport scramble
from .key_rule cimport ORDER, KeyRule, Needs
from .record cimport SPREAD, Record, has_leader
from .spinlock cimport Spinlock, lock, unlock

from partitioners._native.chance import randbits


cdef extern from "kernels/hashes.h" nogil:
    void prepare_crc32 "kp_crc32_prepare"()
    uint32_t hash_key "kp_hash_key"(HashKind kind, const uint8_t* key, size_t size)

prepare_crc32()


cdef inline uint32_t magnitude(uint32_t hash) noexcept nogil:
    """Of the hash read as a signed number. The lowest one gives 2^31."""
    return -hash if hash >> 31 else hash


cdef class HashRule(KeyRule):
    """A key's partition is `(hash & mask) % partitions`. A signed hash gives its magnitude."""

    cdef HashKind kind
    cdef bint is_signed
    cdef uint32_t mask
    # Keys shorter than this are spread. An absent key counts as -1, and is otherwise hashed as empty.
    cdef int shortest_hashed

    def __cinit__(self, *, int shortest_hashed=0):
        self.kind, self.mask, self.shortest_hashed = MURMUR2, JAVA_MASK, shortest_hashed

    cdef int choose(self, Record* record) noexcept nogil:
        if (-1 if record.routed.data == NULL else record.routed.size) < self.shortest_hashed:
            return SPREAD
        cdef uint32_t hash = hash_key(self.kind, record.routed.data, record.routed.size)
        return ((magnitude(hash) if self.is_signed else hash) & self.mask) % <uint32_t>record.partitions

    cdef void choose_many(self, Batch* batch) noexcept nogil:
        cdef Keys keys = batch.routed.keys
        cdef int32_t* answers = batch.answers
        cdef uint32_t[BATCH_KEYS] hashes
        cdef int row, shortest = self.shortest_hashed
        batch.kernels.hash(self.kind, &keys, hashes)
        for row in range(keys.count if self.is_signed else 0):
            hashes[row] = magnitude(hashes[row])
        batch.kernels.modulo(hashes, keys.count, self.mask, batch.partitions, answers)
        for row in range(keys.count if shortest > 0 else 0):
            answers[row] |= PENDING * (<int>keys.sizes[row] < shortest)


cdef class Crc32Rule(HashRule):
    def __cinit__(self):
        self.kind, self.mask = CRC32, UINT32_MAX


cdef class Fnv1aRule(HashRule):
    def __cinit__(self):
        self.kind, self.is_signed, self.mask = FNV1A, True, UINT32_MAX


cdef class MaskedFnv1aRule(HashRule):
    def __cinit__(self):
        self.kind = FNV1A


cdef class KafkajsRule(HashRule):
    def __cinit__(self):
        self.kind = KAFKAJS


cdef class HashcodeRule(HashRule):
    def __cinit__(self):
        # The mask turns 2^31 into 0, as Kafka's Utils.abs does, and changes nothing else.
        self.kind, self.is_signed = HASHCODE, True


cdef class Murmur3Rule(HashRule):
    def __cinit__(self):
        self.kind = MURMUR3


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
        cdef int32_t partition
        self.draw(record.partitions, 1, &partition)
        return partition if has_leader(record, partition) else SPREAD

    cdef void choose_many(self, Batch* batch) noexcept nogil:
        self.draw(batch.partitions, batch.keys.count, batch.answers)

    cdef void draw(self, uint64_t partitions, int count, int32_t* drawn) noexcept nogil:
        cdef int position
        lock(&self.spinlock)
        cdef uint64_t first = self.draws
        self.draws += count
        unlock(&self.spinlock)
        for position in range(count):
            drawn[position] = (scramble(first + position) >> 32) * partitions >> 32
