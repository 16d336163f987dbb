"""Which partitions keyless records pass over in their round. No I/O and no clock."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.limits cimport INT_MIN

from .hashes cimport scramble
from .layout cimport partition_at

cdef enum:
    # A round itself leaves equally fast partitions this far apart.
    EVEN_WITHIN = 1


cdef class Guide:
    """Only partitions of the best rank get turns, and those with longer queues get fewer.

    A queue's weight is Java's: one more than it is short of the longest. Java draws a partition by those
    weights; this draws whether the next one keeps its turn, so equal queues leave the round exact.
    """

    def __init__(self, list ranks not None, list queues not None):
        if self.standings != NULL:
            raise RuntimeError("a guide is set up only once")
        self.standings = <Standing*>PyMem_Calloc(len(ranks) or 1, sizeof(Standing))
        if self.standings == NULL:
            raise MemoryError
        for partition, (rank, queue) in enumerate(zip(tuple(ranks), queues, strict=True)):
            self.standings[partition] = Standing(rank, max(queue, 0))
            self.partitions += 1

    def __dealloc__(self):
        PyMem_Free(self.standings)

    cdef bint update(self) noexcept nogil:
        """Bring the standings up to date, and say whether they may have changed."""
        return False

    cdef void look_over(self, const Pool* pool, Outlook* outlook) noexcept nogil:
        cdef Standing each
        cdef int position
        outlook.rank = INT_MIN
        for position in range(outlook.choices):
            each = self.standings[partition_at(pool, position)]
            if each.rank > outlook.rank:
                outlook.rank, outlook.shortest, outlook.longest = each.rank, each.queue, each.queue
            elif each.rank == outlook.rank:
                outlook.shortest = min(outlook.shortest, each.queue)
                outlook.longest = max(outlook.longest, each.queue)

    cdef uint64_t next_turn(self, const Pool* pool, const Outlook* outlook, uint64_t turn) noexcept nogil:
        """Return the first turn from this one that is kept. The shortest queue always keeps its own."""
        cdef Standing each
        cdef int position = <int>(turn % <uint64_t>outlook.choices)
        cdef int full_weight = outlook.longest - outlook.shortest + 1 - EVEN_WITHIN, weight
        for _ in range(outlook.choices):
            each = self.standings[partition_at(pool, position)]
            if each.rank == outlook.rank:
                weight = outlook.longest - each.queue + 1
                # Drawn from the turn's number, so that a turn which is given back falls the same way again.
                if weight >= full_weight or scramble(turn) % <uint64_t>full_weight < <uint64_t>weight:
                    break
            turn += 1
            position = position + 1 if position + 1 < outlook.choices else 0
        return turn
