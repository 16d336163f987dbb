"""Keys that are placed together. Each step is taken for all of them, by a kernel where there is one."""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from .fields cimport PREFIX, WHOLE_KEY, Field
from .layout cimport Pool, member
from .names cimport HEAD_SIZE, Names, find_name, head_of, head_with_room, may_be_name
from .spans cimport Span


cdef extern from "kernels/kernels.h" nogil:
    ctypedef struct Keys "kp_keys":
        const uint8_t* data
        uint32_t data_size
        const uint32_t* starts
        const uint32_t* sizes
        int count

    ctypedef enum HashKind "kp_hash_kind":
        MURMUR2 "KP_MURMUR2"
        MURMUR3 "KP_MURMUR3"
        FNV1A "KP_FNV1A"
        CRC32 "KP_CRC32"
        HASHCODE "KP_HASHCODE"
        KAFKAJS "KP_KAFKAJS"

    ctypedef struct Kernels "kp_kernels":
        const char* name
        void (*hash)(HashKind kind, const Keys* keys, uint32_t* hashes) noexcept nogil
        void (*cut)(const Keys* keys, uint8_t separator, uint32_t* sizes) noexcept nogil
        void (*modulo)(const uint32_t*, int count, uint32_t mask, uint32_t divisor, int32_t*) noexcept nogil
        void (*jump)(const uint32_t* hashes, const int32_t* buckets, int count, int32_t* out) noexcept nogil
        bint (*measure)(const int32_t*, int count, uint32_t limit, uint32_t*, uint32_t*) noexcept nogil
        bint (*any_negative)(const int32_t* numbers, int count) noexcept nogil


cdef enum:
    BATCH_KEYS = 256
    JAVA_MASK = 0x7fffffff
    PENDING = -1  # in place of an answer: a key for the next, slower pass


# One field of each key.
cdef struct Parts:
    Keys keys
    bint is_hashed
    uint32_t[BATCH_KEYS] starts
    uint32_t[BATCH_KEYS] sizes
    uint32_t[BATCH_KEYS] hashes  # murmur2


# The rows that hold a name, with its position among the names.
cdef struct Found:
    int count
    int[BATCH_KEYS] rows
    int[BATCH_KEYS] names


cdef struct Jumps:
    int count
    int[BATCH_KEYS] rows
    const Pool* pools[BATCH_KEYS]
    uint32_t[BATCH_KEYS] hashes
    int32_t[BATCH_KEYS] sizes


cdef struct Batch:
    const Kernels* kernels
    int partitions
    PyObject* layout
    Keys keys
    Parts routed, field
    int32_t* answers  # a partition, or anything negative for a key that must be placed alone
    uint32_t[BATCH_KEYS] marks  # what a rule that COUNTS takes each record for, or 0
    # An odd row has no key, or lacks a field. It stands here as an empty key, whose answer is dropped.
    bint has_odd
    uint8_t[BATCH_KEYS] is_odd


cdef inline void start_batch(Batch* batch, const Kernels* kernels, int32_t* answers) noexcept nogil:
    batch.kernels, batch.answers, batch.has_odd = kernels, answers, False
    memset(&batch.is_odd[0], 0, BATCH_KEYS)


cdef inline void set_odd(Batch* batch, int row) noexcept nogil:
    batch.is_odd[row] = batch.has_odd = True


cdef inline void answer_all(Batch* batch, int answer) noexcept nogil:
    cdef int32_t* answers = batch.answers
    cdef int row
    for row in range(batch.keys.count):
        answers[row] = answer


cdef inline Span key_at(const Keys* keys, int row) noexcept nogil:
    return Span(keys.data + keys.starts[row], keys.sizes[row])


cdef inline void cut_all(Batch* batch, Field field, Parts* parts) noexcept nogil:
    """Find a field that lies within the key. None stands for the whole key."""
    cdef Span part
    cdef int row
    parts.keys, parts.is_hashed = batch.keys, False
    if field is None or field.kind == WHOLE_KEY:
        return
    parts.keys.sizes = &parts.sizes[0]
    if field.kind == PREFIX and field.separator.size == 1:
        batch.kernels.cut(&batch.keys, field.separator.data[0], &parts.sizes[0])
        return
    parts.keys.starts = &parts.starts[0]
    for row in range(batch.keys.count):
        part = field.cut(key_at(&batch.keys, row))
        if part.data == NULL:
            part.data = batch.keys.data
            set_odd(batch, row)
        parts.starts[row], parts.sizes[row] = <uint32_t>(part.data - batch.keys.data), <uint32_t>part.size


cdef inline const uint32_t* hashes_of(Batch* batch, Parts* parts) noexcept nogil:
    if not parts.is_hashed:
        batch.kernels.hash(MURMUR2, &parts.keys, &parts.hashes[0])
        parts.is_hashed = True
    return &parts.hashes[0]


cdef inline void place_as_java(Batch* batch, int partitions) noexcept nogil:
    cdef const uint32_t* hashes = hashes_of(batch, &batch.routed)
    batch.kernels.modulo(hashes, batch.keys.count, JAVA_MASK, partitions, batch.answers)


cdef inline const uint32_t* read_field(Batch* batch, Field field) noexcept nogil:
    cut_all(batch, field, &batch.field)
    return hashes_of(batch, &batch.field)


cdef inline void find_names(Batch* batch, Parts* parts, Names names, Found* found) noexcept nogil:
    """Sift the keys with no branch, since which of them are names cannot be predicted. Most that pass are."""
    cdef const uint32_t* hashes = hashes_of(batch, parts)
    cdef Keys keys = parts.keys
    cdef int row, position, sifted = 0, count = 0
    cdef int[BATCH_KEYS] rows
    cdef Span text
    cdef uint64_t head
    for row in range(keys.count):
        rows[sifted] = row
        sifted += may_be_name(names, hashes[row])
    for position in range(sifted):
        row = rows[position]
        text = key_at(&keys, row)
        head = head_with_room(text) if keys.starts[row] + HEAD_SIZE <= keys.data_size else head_of(text)
        found.rows[count], found.names[count] = row, find_name(names, text, hashes[row], head)
        count += found.names[count] >= 0
    found.count = count


cdef inline void add_jump(Jumps* jumps, int row, const Pool* pool, uint32_t hash) noexcept nogil:
    jumps.rows[jumps.count], jumps.pools[jumps.count] = row, pool
    jumps.hashes[jumps.count], jumps.sizes[jumps.count] = hash, pool.size
    jumps.count += 1


cdef inline void land(Batch* batch, Jumps* jumps) noexcept nogil:
    """Answer each row with its `jump_within`."""
    cdef int32_t[BATCH_KEYS] positions
    cdef int32_t* answers = batch.answers
    cdef int jump
    batch.kernels.jump(&jumps.hashes[0], &jumps.sizes[0], jumps.count, &positions[0])
    for jump in range(jumps.count):
        answers[jumps.rows[jump]] = member(jumps.pools[jump], positions[jump])
    jumps.count = 0


cdef inline void place_in_pools(
    Batch* batch, const Found* found, const Pool* pools, Field subkey
) noexcept nogil:
    """Answer each name's rows with its pool's one partition, or by the subkey's jump among several."""
    cdef int32_t* answers = batch.answers
    cdef const uint32_t* hashes = NULL
    cdef const Pool* pool
    cdef int position, row
    cdef Jumps jumps
    jumps.count = 0
    if found.count and subkey is not None and subkey.in_key:
        hashes = read_field(batch, subkey)
    for position in range(found.count):
        row, pool = found.rows[position], &pools[found.names[position]]
        if pool.size == 1:
            answers[row] = member(pool, 0)
        elif hashes == NULL:
            answers[row] = PENDING
        else:
            add_jump(&jumps, row, pool, hashes[row])
    land(batch, &jumps)
