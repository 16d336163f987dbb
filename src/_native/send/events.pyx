"""Runs a producer's callbacks, in the user's own calls: librdkafka's, and those of failures that we kept."""

cimport cython
from libc.math cimport INFINITY

from .link cimport follow

from collections import deque
from time import monotonic

from confluent_kafka.cimpl import Producer

cdef object stock_poll = Producer.poll
# The longest that one poll or flush stays inside librdkafka, in seconds, since `close` waits for it.
cdef double longest_call = 0.1
LONGEST_CALL = longest_call


@cython.final
cdef class Events:
    def __init__(self, Users users not None, Link link not None, default_callback):
        self.users, self.link, self.default_callback = users, link, default_callback
        # (callback or None, message) for each failure that librdkafka no longer counts in its queue.
        self.failed = deque()

    cpdef object serve(self, call, producer, timeout):
        """Call `poll` or `flush`, whose callbacks may go on producing while the producer closes."""
        thread = self.users.enter()
        try:
            result = call(producer, 0 if self.failed else timeout)
            if not self.has_failures():
                return result
            # librdkafka has counted the reports of those that it had.
            uncounted = len(self.failed)
            self.report_failures()
            return result + uncounted if call is stock_poll else len(producer)  # a callback may produce
        finally:
            self.users.leave(thread)

    cdef object poll(self, producer, timeout):
        cdef double seconds = timeout
        if seconds == 0 and self.is_quiet():
            return 0
        if 0 <= seconds <= longest_call:
            return self.serve(stock_poll, producer, timeout)
        cdef double left = INFINITY if seconds < 0 else seconds, deadline = monotonic() + left
        thread = self.users.enter()
        try:
            while True:
                served = self.serve(stock_poll, producer, min(left, longest_call))
                left = deadline - <double>monotonic()
                if served or left <= 0 or self.users.is_sealed():
                    return served
        finally:
            self.users.leave(thread)

    cpdef Py_ssize_t report_failures(self) except -1:
        """Run their callbacks, and return how many there were."""
        cdef Py_ssize_t count = 0
        self.collect_failures()
        while True:
            try:
                callback, message = self.failed.popleft()
            except IndexError:
                return count
            count += 1
            if (callback := callback or self.default_callback) is not None:
                callback(message.error(), message)

    def report_in_turn(self, callback, error, message):
        """Stands in for a record's callback, so that the kept failures of earlier records come first."""
        self.collect_failures()
        self.failed.append((callback, message))
        self.report_failures()

    cdef int collect_failures(self) except -1:
        while (message := self.link.take_failure()) is not None:
            self.failed.append((None, message))
        return 0

    cdef bint has_failures(self) noexcept:
        return follow(self.link.first_failure) != NULL or len(self.failed) > 0

    cdef bint is_quiet(self) except -1:
        """Whether a poll would find nothing. Asking costs a tenth of what the poll does."""
        self.users.refuse_after_fork()
        if self.users.is_sealed() or follow(self.link.handle) == NULL or self.has_failures():
            return False
        self.users.begin_send()
        cdef void* events = self.link.events[0]
        cdef bint is_empty = events != NULL and self.link.rd.queue_length(events) == 0
        self.users.end_send()
        return is_empty
