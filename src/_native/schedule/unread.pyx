"""What is left of the offsets that a reader was asked for."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from .messages cimport get

from confluent_kafka.cimpl import Message


@cython.final
cdef class Unread:
    def __cinit__(self, spans, most=None):
        """`spans` maps partitions to ranges. With `most`, only so many records of each are wanted."""
        if min(spans, default=0) < 0:
            raise ValueError("expected partitions from 0 up")
        self.size = max(spans, default=0) + 1
        self.rests = <Rest*>PyMem_Calloc(self.size, sizeof(Rest))
        if self.rests == NULL:
            raise MemoryError
        for partition, span in spans.items():
            self.rests[<int32_t>partition] = Rest(span.stop, most or max(len(span), 1))
        self.partitions, self.finished = len(spans), []

    def __dealloc__(self):
        PyMem_Free(self.rests)

    cdef int takes(self, int32_t partition, int64_t offset, bint is_record) except -1:
        """Note a record, or the event of a partition's end. Say whether it is a record that is wanted."""
        if not 0 <= partition < self.size or self.rests[partition].records <= 0:
            return False
        cdef Rest* rest = &self.rests[partition]
        cdef bint is_wanted = is_record and offset < rest.stop
        rest.records -= is_wanted
        # The last offsets may be transaction markers or compacted away, so the end event counts too.
        if offset + is_record >= rest.stop or rest.records == 0:
            rest.records = 0
            self.partitions -= 1
            self.finished.append(partition)
        return is_wanted

    def sift(self, list heard):
        """Return the records that are wanted. Any error among these messages must be a partition's end."""
        cdef list records = []
        for message in heard:
            if not isinstance(message, Message):
                raise TypeError(f"expected a Message, not {type(message).__name__}")
            partition, offset = get.partition(message, NULL), get.offset(message, NULL)
            if self.takes(partition or 0, offset or 0, get.error(message, NULL) is None):
                records.append(message)
        return records

    def take_finished(self):
        """Return the partitions that have come to their end since the last call."""
        finished, self.finished = self.finished, []
        return finished
