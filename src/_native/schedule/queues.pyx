"""A partition's records in memory. Those of one lane form a chain, whose first alone can be ready.

The scheduler's guard covers all of it.
"""

cimport cython

from .tracker cimport NO_TICKET

from ..send.backports import reset_message


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject* anything)


@cython.final
@cython.no_gc
cdef class Entry:
    def __dealloc__(self):
        # One by one, since a long chain that freed itself would overflow the stack.
        while self.follower is not None and Py_REFCNT(<PyObject*>self.follower) == 1:
            self.follower.follower, self.follower = None, self.follower.follower
        while self.next_ready is not None and Py_REFCNT(<PyObject*>self.next_ready) == 1:
            self.next_ready.next_ready, self.next_ready = None, self.next_ready.next_ready

    @property
    def is_finished(self):
        return not self.ticket

    def restore(self, topic):
        """Undo whatever a handler or a deserializer did to the message."""
        message = self.message
        message.set_key(self.key)
        message.set_value(self.value)
        message.set_headers(None if self.headers is None else list(self.headers))
        reset_message(message, topic)


cdef class Queue:
    """For as long as the partition is assigned."""

    def __init__(self, OffsetTracker tracker not None):
        self.tracker, self.is_open, self.lanes, self.diverted = tracker, True, {}, set()

    cdef int add(self, Entry entry) except -1:
        if self.first_overflow is None and self.tracker.has_room_for(entry.offset):
            if not self.admit(entry):
                return 0
        else:
            if self.first_overflow is None:
                self.first_overflow = entry
            else:
                self.last_overflow.follower = entry
            self.last_overflow = entry
        self.records += 1
        self.bytes += entry.size
        return 0

    cdef int admit(self, Entry entry) except -1:
        """Return whether it needs handling."""
        entry.ticket = self.tracker.begin(entry.offset)
        if entry.ticket == NO_TICKET:
            return False
        cdef Entry last = <Entry>self.lanes.setdefault(entry.lane, entry)
        if last is entry:
            self.offer(entry)
        else:
            last.follower = self.lanes[entry.lane] = entry
        return True

    cdef int refill(self) except -1:
        cdef Entry entry
        while self.first_overflow is not None and self.tracker.has_room_for(self.first_overflow.offset):
            entry = self.first_overflow
            self.first_overflow, entry.follower = entry.follower, None
            if not self.admit(entry):
                self.records -= 1
                self.bytes -= entry.size
        if self.first_overflow is None:
            self.last_overflow = None
        self.tracker.skip_to(self.fetched_to if self.first_overflow is None else self.first_overflow.offset)
        return 0

    cdef void offer(self, Entry entry) noexcept:
        """About the oldest goes first, so that a busy key is not left behind by many quiet ones."""
        entry.leads = True
        if self.first_ready is None:
            self.first_ready = self.last_ready = entry
        elif entry.offset < self.first_ready.offset and not entry.tries:
            entry.next_ready, self.first_ready = self.first_ready, entry
        else:
            self.last_ready.next_ready = entry
            self.last_ready = entry

    cdef Entry pop_ready(self):
        cdef Entry entry = self.first_ready
        self.first_ready, entry.next_ready = entry.next_ready, None
        if self.first_ready is None:
            self.last_ready = None
        return entry

    cdef void bring_newest_forward(self) noexcept:
        """Of the ready records that have never failed."""
        cdef Entry entry = self.first_ready, before = None, newest
        while entry.next_ready is not None:
            if not entry.next_ready.tries and (
                before is None or entry.next_ready.offset > before.next_ready.offset
            ):
                before = entry
            entry = entry.next_ready
        if before is not None:
            newest = before.next_ready
            before.next_ready, newest.next_ready = newest.next_ready, self.first_ready
            self.first_ready = newest
            if self.last_ready is newest:
                self.last_ready = before

    cdef int release(self, Entry entry, int64_t job) except -1:
        """Let what follows an entry go on, unless that is in the same job."""
        if entry.follower is None:
            del self.lanes[entry.lane]
        elif entry.follower.job != job:
            self.offer(entry.follower)
        entry.follower = None
        return 0

    cdef bint is_diverted(self, Entry entry) except -1:
        return len(self.diverted) and entry.lane in self.diverted

    cdef void clear(self) noexcept:
        self.is_open, self.is_dropped, self.records, self.bytes = False, True, 0, 0
        self.first_ready = self.last_ready = self.first_overflow = self.last_overflow = None


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Job:
    """One record, or a batch in the order of its offsets. It holds their lanes until it is given back."""

    @property
    def entries(self):
        return [self.entry] if self.batch is None else self.batch.copy()

    @property
    def messages(self):
        return [self.entry.message] if self.batch is None else [(<Entry>each).message for each in self.batch]
