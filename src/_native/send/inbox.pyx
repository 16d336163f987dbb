"""Brings a producer's reports to an event loop, in order, whichever thread served them."""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

from asyncio import Future, InvalidStateError
from collections import deque
from contextvars import Context

from confluent_kafka.cimpl import KafkaException

# Another thread's reports gather for this long. Woken for each, the loop would fight it for the GIL.
cdef object GATHERING = 0.001


@cython.final
cdef class Inbox:
    cdef readonly object loop
    cdef unsigned long thread
    cdef object due, run_callback, on_unheard
    cdef bint is_woken

    def __init__(self, loop, run_callback, on_unheard):
        """`on_unheard` gets the error of a record whose future's loop is closed."""
        self.due, self.run_callback, self.on_unheard = deque(), run_callback, on_unheard
        self.move_to(loop)

    def move_to(self, loop):
        """For the loop's own thread."""
        self.loop, self.thread, self.is_woken = loop, PyThread_get_thread_ident(), False

    def is_running_here(self):
        """Cheaper than `get_running_loop`, which before Python 3.12 makes a system call."""
        return self.is_here() and self.loop.is_running()

    def send(self, produce, topic, value, key, partition, callback, timestamp, headers):
        """Call `produce`, and return the record's future, which librdkafka's refusal fails too."""
        cdef Delivery delivery = self.new_delivery(callback)
        if headers is not None and isinstance(headers, (list, dict)):
            headers = headers.copy()  # tracing adds to them at each try
        try:
            produce(topic, value, key, partition, delivery, None, timestamp, headers)
        except KafkaException as refusal:
            delivery(refusal.args[0], None)
        return delivery.future

    def fail(self, callback, error):
        """Return the future of a record that was never queued."""
        cdef Delivery delivery = self.new_delivery(callback)
        delivery(error, None)
        return delivery.future

    def call(self, callback, *arguments):
        self.post((callback, arguments))

    def run_due(self):
        self.is_woken = False
        while self.due:
            target, arguments = self.due.popleft()
            if type(target) is Delivery:
                (<Delivery>target).settle(arguments[0], arguments[1])
            else:
                self.run_callback(target, arguments)

    cdef Delivery new_delivery(self, callback):
        cdef Delivery delivery = Delivery.__new__(Delivery)
        delivery.inbox, delivery.future, delivery.callback = self, Future(loop=self.loop), callback
        return delivery

    cdef bint is_here(self) noexcept:
        return <unsigned long>PyThread_get_thread_ident() == self.thread

    cdef int post(self, tuple report) except -1:
        self.due.append(report)
        if self.is_here():
            self.run_due()
        elif not self.is_woken:
            self.is_woken, loop = True, self.loop
            try:
                loop.call_soon_threadsafe(loop.call_later, GATHERING, self.run_due, context=Context())
            except RuntimeError:  # the loop is closed
                self.run_due()
        return 0


@cython.final
cdef class Delivery:
    """One record's delivery callback."""

    cdef Inbox inbox
    cdef object future, callback

    def __call__(self, error, message):
        if self.inbox.is_here() and not self.inbox.due:
            self.settle(error, message)
        else:
            self.inbox.post((self, (error, message)))

    cdef int settle(self, error, message) except -1:
        try:
            if error is None:
                self.future.set_result(message)
            elif not self.future.get_loop().is_closed():
                self.future.set_exception(KafkaException(error))
            else:
                self.inbox.on_unheard(error)
        except (InvalidStateError, RuntimeError):  # it was cancelled, or its loop is closed
            pass
        if self.callback is not None:
            self.inbox.run_callback(self.callback, (error, message))
        return 0
