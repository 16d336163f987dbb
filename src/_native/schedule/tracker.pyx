"""Which of a partition's offsets are finished."""

cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawRealloc

from .guard cimport enter, leave

cdef enum:
    # In base64 and with the other fields, this stays within the broker's default of 4,096 characters.
    PAYLOAD_BYTES = 2950


cdef bint fits(int64_t unfinished, int64_t span) noexcept:
    """Whether a commit's metadata is sure to fit, whichever of these unfinished records finish first."""
    cdef int64_t widest = 1
    while widest < 9 and span >> 7 * widest:
        widest += 1
    # A varint takes a second byte only for a step of 128 or more, and never more bytes than the span's.
    return min(span // 8 + 1, unfinished + span // 128, unfinished * widest) <= PAYLOAD_BYTES


@cython.final
cdef class OffsetTracker:
    """Only offsets that were fetched can be unfinished, so a gap in the log holds nothing back."""

    def __cinit__(self, int64_t end, unfinished=(), finished=()):
        """All before `end` are finished but the `unfinished`. A store may know more that are `finished`."""
        self.append(0)
        self.unfinished = 0
        for offset in unfinished:
            self.append(offset)
        self.awaited, self.finished_elsewhere = self.nodes[0].later, set(finished)
        self.end = self.finished_until = end
        self.floor = self.offset

    def __dealloc__(self):
        PyMem_RawFree(self.nodes)

    def __len__(self):
        return self.unfinished

    @property
    def offset(self):
        """What to commit: the first unfinished offset."""
        enter(&self.guard)
        cdef int64_t first = self.nodes[self.nodes[0].later].offset if self.unfinished else self.end
        leave(&self.guard)
        return first

    def progress(self):
        """Return an end, and the offsets before it that are unfinished."""
        cdef list unfinished = []
        cdef int node
        cdef int64_t end
        enter(&self.guard)
        try:
            node = self.nodes[0].later
            while node and self.nodes[node].offset < self.finished_until:
                unfinished.append(self.nodes[node].offset)
                node = self.nodes[node].later
            end = self.finished_until if unfinished else self.nodes[node].offset if node else self.end
        finally:
            leave(&self.guard)
        return end, tuple(unfinished)

    cpdef bint has_room_for(self, int64_t offset) noexcept:
        if offset - self.floor < 8 * (PAYLOAD_BYTES - 1) or offset < self.end or not self.unfinished:
            return True
        enter(&self.guard)
        self.floor = self.nodes[self.nodes[0].later].offset
        leave(&self.guard)
        return fits(self.unfinished + 1, offset + 1 - self.floor)

    cpdef int begin(self, int64_t offset) except -2:
        """Take the next fetched offset. Return its ticket for `finish`, or -1 if it needs no handling."""
        cdef int ticket = NO_TICKET
        enter(&self.guard)
        try:
            self.pass_awaited(offset)
            if offset >= self.end:
                ticket = self.append(offset)
                self.end = offset + 1
            elif self.awaited and self.nodes[self.awaited].offset == offset:
                ticket, self.awaited = self.awaited, self.nodes[self.awaited].later
        finally:
            leave(&self.guard)
        if ticket != NO_TICKET and self.finished_elsewhere and offset in self.finished_elsewhere:
            self.finished_elsewhere.remove(offset)
            self.finish(ticket)
            return NO_TICKET
        return ticket

    cpdef void finish(self, int ticket) noexcept:
        enter(&self.guard)
        self.finished_until = max(self.finished_until, self.nodes[ticket].offset + 1)
        self.remove(ticket)
        leave(&self.guard)

    cpdef void skip_to(self, int64_t offset) noexcept:
        """Nothing more will be fetched before `offset`: the rest was markers, or was deleted."""
        enter(&self.guard)
        self.pass_awaited(offset)
        self.end = max(self.end, offset)
        leave(&self.guard)

    cdef int append(self, int64_t offset) except -1:
        cdef int node = self.spare
        cdef Node* larger
        if node:
            self.spare = self.nodes[node].later
        else:
            if self.used == self.room:
                larger = <Node*>PyMem_RawRealloc(self.nodes, (2 * <size_t>self.room + 8) * sizeof(Node))
                if larger == NULL:
                    raise MemoryError
                self.nodes, self.room = larger, 2 * self.room + 8
            node, self.used = self.used, self.used + 1
        cdef int last = self.nodes[0].earlier if node else 0
        self.nodes[node] = Node(offset, last, 0)
        self.nodes[last].later = self.nodes[0].earlier = node
        self.unfinished += 1
        return node

    cdef void remove(self, int node) noexcept:
        cdef Node gone = self.nodes[node]
        self.nodes[gone.earlier].later, self.nodes[gone.later].earlier = gone.later, gone.earlier
        self.nodes[node].later, self.spare = self.spare, node
        self.unfinished -= 1

    cdef void pass_awaited(self, int64_t offset) noexcept:
        cdef int node
        while self.awaited and self.nodes[self.awaited].offset < offset:
            node, self.awaited = self.awaited, self.nodes[self.awaited].later
            self.remove(node)
