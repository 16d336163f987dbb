"""Reads from a topic's ledger which partitions are behind, and which have stopped answering."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport INFINITY, ceil
from libc.stdint cimport int64_t

from ..rules.guide cimport Guide
from .ledger cimport ACKNOWLEDGED, SENT, Flow, Ledger, flow_of, unsettled


cdef extern from "send/clock.h" nogil:
    double now_ms "kp_now_ms"()


cdef enum:
    # A healthy broker answers within this, once a record has lingered.
    PROMPT_MS = 20
    SMALLEST_BATCH = 16384
    LONGEST_QUEUE = 1 << 30

# A rank is a sum of these, so an available leader in another rack beats an unavailable one in ours.
cdef enum:
    IN_RACK = 1
    AVAILABLE = 2
    HAS_LEADER = 4


cdef struct Broker:
    double answered_at
    bint has_stalled_partition


# A partition at the last survey.
cdef struct Progress:
    int64_t sent, acknowledged
    double waiting_since  # with no acknowledgement. Infinite if it had nothing to wait for
    Broker* leader


@cython.final
@cython.no_gc_clear
cdef class QueueGuide(Guide):
    """Surveys the ledger when asked, but only once an interval, so a switch costs the same at any count.

    A queue is what was unsettled at the last survey and still is. That leaves out records that only linger
    or are briefly in flight, which would make healthy partitions look unequal.
    """

    cdef Ledger ledger
    cdef Progress* progress
    cdef Broker* brokers
    cdef int broker_count
    cdef double batch_bytes, interval_ms, patience_ms, next_survey

    def __init__(
        self, Ledger ledger not None, tuple leaders not None, frozenset in_rack not None, *,
        bint is_adaptive, double timeout_ms, double linger_ms, Py_ssize_t sticky_bytes,
    ):
        """`leaders` has each partition's broker, or -1. With a `timeout_ms` of 0, all count as available."""
        ranks = [HAS_LEADER * (leader >= 0) + AVAILABLE + IN_RACK * (leader in in_rack) for leader in leaders]
        Guide.__init__(self, ranks, [0] * len(ranks))
        places = {leader: place for place, leader in enumerate(set(leaders))}
        self.progress = <Progress*>PyMem_Calloc(len(leaders) or 1, sizeof(Progress))
        self.brokers = <Broker*>PyMem_Calloc(len(places) or 1, sizeof(Broker))
        if self.progress == NULL or self.brokers == NULL:
            self.partitions = 0
            raise MemoryError
        for partition, leader in enumerate(leaders):
            self.progress[partition].leader = &self.brokers[<int>places[leader]]
            self.progress[partition].acknowledged = flow_of(ledger.raw, partition, ACKNOWLEDGED).records
            self.progress[partition].waiting_since = INFINITY
        self.ledger, self.broker_count = ledger, len(places)
        self.batch_bytes, self.interval_ms = max(sticky_bytes, SMALLEST_BATCH), linger_ms + PROMPT_MS
        self.patience_ms = linger_ms + timeout_ms if timeout_ms else INFINITY
        self.next_survey = -INFINITY if is_adaptive else INFINITY

    def __dealloc__(self):
        PyMem_Free(self.progress)
        PyMem_Free(self.brokers)

    cdef bint update(self) noexcept nogil:
        cdef double now = now_ms()
        cdef int partition, broker
        if now < self.next_survey:
            return False
        self.next_survey = now + self.interval_ms
        for broker in range(self.broker_count):
            self.brokers[broker].has_stalled_partition = False
        for partition in range(self.partitions):
            self.survey(partition, now)
        for partition in range(self.partitions):
            self.standings[partition].rank &= ~AVAILABLE
            self.standings[partition].rank |= AVAILABLE * self.is_available(&self.progress[partition], now)
        return True

    cdef void survey(self, int partition, double now) noexcept nogil:
        cdef Progress* progress = &self.progress[partition]
        cdef Flow waiting = unsettled(self.ledger.raw, partition)
        cdef int64_t sent = flow_of(self.ledger.raw, partition, SENT).records
        cdef int64_t acknowledged = flow_of(self.ledger.raw, partition, ACKNOWLEDGED).records
        cdef int64_t overdue = waiting.records - max(sent - progress.sent, 0)
        self.standings[partition].queue = self.in_batches(overdue, waiting) if overdue > 0 else 0
        if acknowledged != progress.acknowledged:
            progress.leader.answered_at, progress.waiting_since = now, now
        progress.waiting_since = min(progress.waiting_since, now) if waiting.records > 0 else INFINITY
        progress.leader.has_stalled_partition |= now - progress.waiting_since > self.patience_ms
        progress.sent, progress.acknowledged = sent, acknowledged

    cdef int in_batches(self, int64_t records, Flow like) noexcept nogil:
        """A batch ends on a whole record, however large that is."""
        cdef double record_bytes = max(<double>like.bytes / like.records, 1.0)
        return <int>min(ceil(records / ceil(self.batch_bytes / record_bytes)), <double>LONGEST_QUEUE)

    cdef bint is_available(self, const Progress* progress, double now) noexcept nogil:
        if now - progress.waiting_since > self.patience_ms:
            return False
        # A silent broker's other partitions need not each strand a turn to find that out.
        cdef const Broker* leader = progress.leader
        return not (leader.has_stalled_partition and now - leader.answered_at > self.patience_ms)
