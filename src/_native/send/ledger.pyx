"""What has become of a topic's records. It is known as soon as librdkafka knows, with no poll."""

cimport cython
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from ..rules.spinlock cimport lock, unlock


@cython.final
@cython.no_gc_clear
cdef class Ledger:
    def __init__(self):
        raise TypeError("a Link makes its ledgers")

    def backlog(self):
        """Return how many records are queued or in flight. A race can only make it too many."""
        cdef int64_t settled = total(self.raw, ACKNOWLEDGED) + total(self.raw, FAILED)
        return max(total(self.raw, SENT) - settled, 0)

    def sent(self):
        return total(self.raw, SENT)

    def acknowledged(self):
        return total(self.raw, ACKNOWLEDGED)

    def failed(self):
        return total(self.raw, FAILED)

    def settled(self, int partition):
        """Return a partition's records and bytes acknowledged, and then those failed."""
        cdef Flow good = flow_of(self.raw, partition, ACKNOWLEDGED)
        cdef Flow bad = flow_of(self.raw, partition, FAILED)
        return good.records, good.bytes, bad.records, bad.bytes

    def take_unseen(self):
        """Return how many failures no callback will see since the last call, and the last one's code."""
        cdef int64_t count = read(&self.raw.unseen)
        add(&self.raw.unseen, -count)
        return count, read(&self.raw.unseen_error)


@cython.final
@cython.no_gc_clear
cdef class Watch:
    """Follows chosen records of one topic, each under a number of the caller's."""

    def __cinit__(self, Ledger ledger not None, *, bint successes):
        """Without `successes` it keeps only failures, which are then not logged: the caller must tell."""
        self.ledger, self.raw.keeps_successes = ledger, successes

    def __dealloc__(self):
        if self.ledger is not None:
            give_up(&self.ledger.raw.watches, &self.raw, 0)
        free(self.raw.outcomes)

    @property
    def pending(self):
        return pending_in(&self.raw)

    def take(self):
        """Return (number, error code or 0, offset) for each outcome since the last call."""
        lock(&self.raw.lock)
        cdef size_t count = self.raw.count
        cdef Outcome* taken = <Outcome*>malloc(count * sizeof(Outcome)) if count else NULL
        if taken != NULL:
            memcpy(taken, self.raw.outcomes, count * sizeof(Outcome))
            self.raw.count = 0
        unlock(&self.raw.lock)
        if count and taken == NULL:
            raise MemoryError
        try:
            return [(taken[at].token, taken[at].error, taken[at].offset) for at in range(count)]
        finally:
            free(taken)

    def give_up(self, int error):
        """Follow the pending records no further, and give each this outcome."""
        give_up(&self.ledger.raw.watches, &self.raw, error)
