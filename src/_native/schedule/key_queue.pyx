"""Takes a consumer's records straight from librdkafka into a `KeyTally`, with no copy of their values.

They come through a queue of our own. The consumer's has callbacks on it, which only confluent-kafka may run.
"""

cimport cython
from libc.stdint cimport int32_t

from ..send.link cimport Link, follow
from ..send.rdkafka cimport RawMessage
from .key_tally cimport KeyTally
from .unread cimport Unread

from partitioners._native.librdkafka import addresses

cdef enum:
    PARTITION_EOF = -191
    BATCH = 256
    #: Then the caller gets a turn, to show progress and to see Ctrl-C.
    MOST_AT_ONCE = 1 << 16


# Each is `rd_kafka_` and its name.
cdef struct Functions:
    void* (*queue_new)(void* handle) noexcept nogil
    void* (*queue_get_partition)(void* handle, const char* topic, int32_t partition) noexcept nogil
    void (*queue_forward)(void* source, void* target) noexcept nogil
    void (*queue_destroy)(void* queue) noexcept nogil
    Py_ssize_t (*consume_batch_queue)(void* queue, int timeout_ms, RawMessage** into, size_t) noexcept nogil
    const char* (*message_errstr)(const RawMessage* message) noexcept nogil
    void (*message_destroy)(RawMessage* message) noexcept nogil


cdef Functions rd


cdef int find_functions() except -1:
    names = "queue_new queue_get_partition queue_forward queue_destroy consume_batch_queue"
    names += " message_errstr message_destroy"
    for position, address in enumerate(addresses([f"rd_kafka_{name}" for name in names.split()])):
        (<void**>&rd)[<size_t>position] = <void*><size_t>address
    return 0


find_functions()


@cython.final
cdef class KeyQueue:
    """Make it before the partitions are assigned, and close it before the consumer. One thread uses it."""

    cdef Link link
    cdef void* queue
    cdef list sources
    #: How many records it has counted.
    cdef readonly long long records

    def __cinit__(self, Link link not None):
        self.link, self.sources = link, []
        self.queue = rd.queue_new(self.handle())

    cdef void* handle(self) except NULL:
        if follow(self.link.handle) == NULL:
            raise RuntimeError("the consumer is closed")
        return follow(self.link.handle)

    cdef void* open_queue(self) except NULL:
        self.handle()
        if self.queue == NULL:
            raise RuntimeError("the queue is closed")
        return self.queue

    def divert(self, str topic not None, int32_t partition):
        cdef void* queue = self.open_queue()
        cdef void* source = rd.queue_get_partition(self.handle(), topic.encode(), partition)
        if source == NULL:
            raise RuntimeError(f"librdkafka has no queue for partition {partition} of {topic!r}")
        self.sources.append(<size_t>source)
        rd.queue_forward(source, queue)

    def read(self, Unread unread not None, KeyTally tally not None, int timeout_ms):
        """Count what has come, or comes in time. Return whether anything did, and errors as code and text."""
        cdef RawMessage* batch[BATCH]
        cdef void* queue = self.open_queue()
        cdef Py_ssize_t count, position, heard = 0
        cdef list errors = []
        while heard < MOST_AT_ONCE and tally.has_room() and not errors:
            with nogil:
                count = rd.consume_batch_queue(queue, 0, batch, BATCH)
                if count == 0 and heard == 0:  # it would wait for the whole batch
                    count = rd.consume_batch_queue(queue, timeout_ms, batch, 1)
            if count <= 0:
                break
            heard += count
            try:
                for position in range(count):
                    self.note(batch[position], unread, tally, errors)
            finally:
                for position in range(count):
                    rd.message_destroy(batch[position])
        return heard > len(errors), errors

    cdef int note(self, const RawMessage* message, Unread unread, KeyTally tally, list errors) except -1:
        if message.err != 0 and message.err != PARTITION_EOF:
            errors.append((message.err, rd.message_errstr(message).decode("utf-8", "replace")))
        elif unread.takes(message.partition, message.offset, message.err == 0):
            tally.add(message.partition, <const char*>message.key, message.key_len)
            self.records += 1
        return 0

    def close(self):
        cdef void* queue = self.open_queue()
        self.queue = NULL
        for source in self.sources:
            rd.queue_forward(<void*><size_t>source, NULL)
            rd.queue_destroy(<void*><size_t>source)
        rd.queue_destroy(queue)
