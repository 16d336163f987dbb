"""Where records go that nothing ties to one partition."""

from .hashes cimport scramble
from .hints cimport unlikely
from .layout cimport Pool, partition_at
from .record cimport has_leader, start_record
from .spans cimport absent
from .spinlock cimport lock, unlock

from partitioners._native.chance import randbits

cdef enum:
    # About what Kafka needs to frame a record, so that empty ones move on too.
    SMALLEST_RECORD = 8


cdef inline int take_turn(Keyless keyless, Record* record, Py_ssize_t size) noexcept nogil:
    """The caller holds the lock."""
    cdef Pool* pool = record.pool
    cdef Turn* turn = &keyless.turn if pool == NULL else &pool.turn
    cdef int choices = record.partitions if pool == NULL else pool.size
    keyless.last, keyless.before_last = turn, turn[0]
    keyless.turns_taken += 1
    cdef int partition = partition_at(pool, <int>(turn.number % <uint64_t>choices))
    if unlikely(not has_leader(record, partition) or (turn.filled == 0 and keyless.guide is not None)):
        partition = keyless.seek(record, turn, choices)
    turn.filled += max(size, SMALLEST_RECORD)
    if turn.filled >= keyless.sticky_bytes:
        keyless.move_on(turn, choices)
    return partition


cdef class Keyless:
    """Stays on one partition for `sticky_bytes`, then takes the next with a leader that suits its guide."""

    def __cinit__(self, Py_ssize_t sticky_bytes):
        self.sticky_bytes = sticky_bytes
        # Not from `random`: workers that seed it alike would all start on one partition.
        self.turn.number = randbits(48)

    cdef int spread(self, Record* record, Py_ssize_t size) noexcept nogil:
        lock(&self.spinlock)
        cdef int partition = take_turn(self, record, size)
        unlock(&self.spinlock)
        return partition

    cdef void spread_many(self, Batch* batch) noexcept nogil:
        """Place a batch's records over all partitions, whatever their keys."""
        cdef Record record
        cdef int row
        start_record(&record, absent(), batch.partitions, NULL, absent())
        lock(&self.spinlock)
        for row in range(batch.keys.count):
            batch.answers[row] = take_turn(self, &record, batch.keys.sizes[row])
        unlock(&self.spinlock)

    cdef bint give_back(self, uint64_t turns_before) noexcept nogil:
        """Undo the turn of a record that was not sent, if it is the only one taken since. Say if it was."""
        lock(&self.spinlock)
        cdef bint is_only = self.turns_taken == turns_before + 1
        if is_only:
            self.last[0], self.turns_taken = self.before_last, turns_before
        unlock(&self.spinlock)
        return is_only

    cdef void follow(self, Guide guide) noexcept:
        _earlier = self.guide  # so that it is not freed under the lock
        lock(&self.spinlock)
        self.guide = guide
        self.edition += 1
        unlock(&self.spinlock)

    cdef int seek(self, Record* record, Turn* turn, int choices) noexcept nogil:
        """Start a turn on the next partition that will do, and return it."""
        cdef int partition = 0
        turn.filled = 0
        if self.guide is not None and record.partitions <= self.guide.partitions:
            self.consult_guide(record, turn, choices)
        for _ in range(2 * <uint64_t>choices):  # the rest of this round, and a whole one
            partition = partition_at(record.pool, <int>(turn.number % <uint64_t>choices))
            if has_leader(record, partition):
                break
            self.move_on(turn, choices)
        return partition

    cdef void consult_guide(self, Record* record, Turn* turn, int choices) noexcept nogil:
        cdef Outlook* outlook = &self.outlook if record.pool == NULL else &record.pool.outlook
        self.edition += self.guide.update()
        if outlook.edition != self.edition or outlook.choices != choices:
            outlook.edition, outlook.choices = self.edition, choices
            self.guide.look_over(record.pool, outlook)
        turn.number = self.guide.next_turn(record.pool, outlook, turn.number)

    cdef void move_on(self, Turn* turn, int choices) noexcept nogil:
        turn.number += 1
        turn.filled = 0


cdef class KeylessOverTopics(Keyless):
    """Starts each round at random. Topics that took turns in a fixed one would each miss some partitions."""

    cdef void move_on(self, Turn* turn, int choices) noexcept nogil:
        Keyless.move_on(self, turn, choices)
        turn.taken_this_round += 1
        if turn.taken_this_round >= choices:
            turn.number, turn.taken_this_round = scramble(turn.number) >> 1, 0
