"""A producer's way to librdkafka itself. This module's file is also the plug-in that librdkafka loads."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdlib cimport calloc, free

from .ledger cimport read, write
from .rdkafka cimport FUNCTION_NAMES, QUEUE_FULL

from confluent_kafka.cimpl import KafkaError, KafkaException

from partitioners._native.librdkafka import addresses, as_plugin
from partitioners._native.send.backports import new_message


cdef extern from "send/plugin.h" nogil:
    ctypedef struct RawLink "kp_link":
        void* handle
        void* events
        void* first_failure
        int64_t holders, keeps_failures, has_callbacks, failures, unseen

    ctypedef struct Failure "kp_failure":
        RawMessage message
        int timestamp_type
        int64_t timestamp, latency

    ctypedef struct Thread "kp_thread":
        RawLink* constructing
        RawLedger* ledger
        RawWatch* watch
        int64_t token

    Api rd "kp_rd"
    Thread here "kp_here"
    RawLedger* add_ledger "kp_add_ledger"(RawLink*, void* topic)
    Failure* take_failure "kp_take_failure"(RawLink*)
    void release "kp_release"(RawLink*)
    int let_go "kp_let_go"(void* link)


cdef int find_functions() except -1:
    for position, address in enumerate(addresses(FUNCTION_NAMES.decode().split())):
        (<void**>&rd)[<size_t>position] = <void*><size_t>address
    return 0


find_functions()


@cython.final
cdef class Holder:
    """Keeps the plug-in's memory for the link and its ledgers, which refer to it and not to each other."""

    cdef RawLink* raw

    def __dealloc__(self):
        if self.raw != NULL:
            let_go(self.raw)


@cython.final
@cython.no_gc
cdef class Lease:
    """Only the producer holds it, so it ends just before a handle that was never closed is freed."""

    cdef Holder holder

    def __dealloc__(self):
        if self.holder is not None:
            release(self.holder.raw)


@cython.final
cdef class Link:
    def __cinit__(self, *, bint keeps_failures):
        cdef Holder holder = Holder()
        cdef RawLink* raw = <RawLink*>calloc(1, sizeof(RawLink))
        if raw == NULL:
            raise MemoryError
        holder.raw, raw.holders, raw.keeps_failures = raw, 1, keeps_failures
        self.holder, self.raw, self.rd = holder, raw, &rd
        self.handle, self.events, self.first_failure = &raw.handle, &raw.events, &raw.first_failure
        self.ledgers, self.names = {}, {}

    def construct(self, constructor, config):
        """Call the stock constructor, with the plug-in added to the user's own, and return a `Lease`."""
        own, ours = config.get("plugin.library.paths"), as_plugin(__file__)
        here.constructing = <RawLink*>self.raw
        try:
            constructor({**config, "plugin.library.paths": f"{own};{ours}" if own else ours})
        finally:
            here.constructing = NULL
        if follow(self.handle) == NULL:
            raise RuntimeError("the Producer's base class did not pass plugin.library.paths on to librdkafka")
        self.events[0] = rd.queue_get_main(follow(self.handle))
        cdef Lease lease = Lease()
        lease.holder = self.holder
        return lease

    def release(self):
        """Give back what we hold of the handle, before it is destroyed. No thread may be sending."""
        release(<RawLink*>self.raw)

    def abandon(self):
        """No callback will run again, so every failure is to be logged."""
        write(&(<RawLink*>self.raw).keeps_failures, False)
        write(&(<RawLink*>self.raw).has_callbacks, False)

    def by_topic(self):
        return self.ledgers.copy()

    def ledger_for(self, topic):
        return self.ledger(topic)

    def backlog(self):
        return sum([ledger.backlog() for ledger in self.ledgers.copy().values()])

    @property
    def failures(self):
        return read(&(<RawLink*>self.raw).failures)

    @property
    def unseen(self):
        """How many failures no callback will see, in all."""
        return read(&(<RawLink*>self.raw).unseen)

    def take_failure(self):
        """Return the oldest kept failure as the stock client would report it, or None."""
        cdef Failure* failure = take_failure(<RawLink*>self.raw)
        if failure == NULL:
            return None
        cdef RawMessage* record = &failure.message
        try:
            return new_message(
                self.names[<size_t>record.topic], record.partition, record.offset,
                copied(record.key, record.key_len), copied(record.payload, record.len),
                error=KafkaError(record.err), timestamp=(failure.timestamp_type, failure.timestamp),
                latency=failure.latency / 1e6 if failure.latency >= 0 else -1,
            )
        finally:
            free(failure)

    cdef Ledger ledger(self, topic):
        """Return None for a topic that only the stock call can explain."""
        if type(topic) is not str:
            if not isinstance(topic, str):
                return None
            topic = str.__str__(topic)
        cdef Ledger ledger = self.ledgers.get(topic)
        if ledger is not None or self.events[0] == NULL or follow(self.handle) == NULL:
            return ledger
        name = topic.encode(errors="replace")
        if b"\0" in name or name.decode() != topic:
            return None
        ledger = Ledger.__new__(Ledger)
        ledger.owner = self.holder
        cdef void* raw_topic
        with cython.critical_section(self):
            if topic not in self.ledgers:
                raw_topic = rd.topic_new(follow(self.handle), name, NULL)
                if raw_topic == NULL:
                    return None
                ledger.raw = add_ledger(<RawLink*>self.raw, raw_topic)
                if ledger.raw == NULL:
                    rd.topic_destroy(raw_topic)
                    raise MemoryError
                self.names[<size_t>raw_topic], self.ledgers[topic] = topic, ledger
            return self.ledgers[topic]

    cdef void note_callback(self) noexcept:
        self.has_callbacks = True
        write(&(<RawLink*>self.raw).has_callbacks, True)

    cdef void watch_next(self, Watch watch, int64_t token) noexcept nogil:
        """Have the next record that this thread queues watched, whichever call it takes."""
        here.ledger, here.watch, here.token = watch.ledger.raw, &watch.raw, token

    cdef bint stop_watching_next(self) noexcept nogil:
        """Return whether a record was watched."""
        cdef bint was_taken = here.watch == NULL
        here.watch = NULL
        return was_taken

    cdef Armed set_watch_aside(self) noexcept:
        """A wrapper of `produce` may itself produce first, and that record is not the one to be watched."""
        cdef Armed armed = Armed(here.ledger, here.watch, here.token)
        here.watch = NULL
        return armed

    cdef void put_watch_back(self, Armed armed) noexcept:
        here.ledger, here.watch, here.token = armed.ledger, armed.watch, armed.token

    cdef object refusal(self, int error):
        """Return the exception that the stock `produce` raises for this code."""
        text = rd.err2str(error).decode()
        if error == QUEUE_FULL:
            return BufferError(text)
        return KafkaException(KafkaError(error, f"Unable to produce message: {text}"))


cdef object copied(const void* data, size_t size):
    return None if data == NULL else PyBytes_FromStringAndSize(<const char*>data, size)
