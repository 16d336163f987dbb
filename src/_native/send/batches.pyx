"""`produce_batch`: checks and places every message first, so that a bad one leaves nothing half sent."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT32_MAX, INT64_MAX, uint8_t, uint64_t
from libc.string cimport memset

from ..rules.spans cimport Span
from .link cimport follow, produce_many
from .outlet cimport read_data
from .rdkafka cimport RawMessage
from .route cimport Route
from .sender cimport UNPLACED, Sender, is_unassigned, sendable

from confluent_kafka.cimpl import KafkaError, KafkaException, Producer

from partitioners.errors import ConfigError

cdef enum:
    BLOCK = 256

cdef object stock_length = Producer.__len__
cdef tuple NO_REST = (None, None, None, None)
cdef object MOST_PARTITION = INT32_MAX
cdef object MOST_TIMESTAMP = INT64_MAX


cdef int check_data(object data, str what) except -1:
    if isinstance(data, str):
        PyUnicode_AsUTF8AndSize(data, NULL)
    elif data is not None and not isinstance(data, bytes):
        raise TypeError(f"{what} must be bytes, str or None, not {type(data).__name__}")
    return 0


cdef int check_number(object number, str what, object most) except -1:
    if number is not None:
        if not isinstance(number, int):
            raise TypeError(f"{what} must be an int, not {type(number).__name__}")
        if abs(number) > most:
            raise ValueError(f"{what} is out of range")
    return 0


cdef int check_extras(object timestamp, object headers) except -1:
    check_number(timestamp, "timestamp", MOST_TIMESTAMP)
    if headers is None:
        return 0
    if not isinstance(headers, (dict, list)):
        raise ValueError("headers must be a dict, or a list of (name, value) tuples")
    for header in headers.items() if isinstance(headers, dict) else headers:
        if not isinstance(header, tuple) or len(header) != 2 or not isinstance(header[0], str):
            raise ValueError("each header must be a (name, value) tuple, with a str for its name")
        check_data(header[0], "a header's name")
        check_data(header[1], "a header's value")
    return 0


def check_record(value, key, timestamp, headers):
    """Raise now what the stock `produce` would raise when the record is sent later."""
    check_data(value, "value")
    check_data(key, "key")
    check_extras(timestamp, headers)


# A message as it was when it was checked. `Batch.kept` owns the objects.
cdef struct Checked:
    PyObject* message
    PyObject* key
    PyObject* value
    PyObject* rest  # None, or (explicit partition, callback, timestamp, headers)
    Checked* next  # for the same partition
    int placed
    bint is_done


cdef class Batch:
    cdef Sender sender
    cdef object producer, topic, usual_rest
    cdef Route route
    cdef list messages, kept
    cdef Checked* checked
    cdef Py_ssize_t count, size, queued
    cdef bint is_left_alone  # then a message's own partition is ignored, as by the stock call
    cdef bint is_plain  # whether every message has just a key, a value and its partition
    cdef object blocker  # after an error that the caller will retry, no later record may slip in and overtake

    def __cinit__(self, Sender sender not None, producer, topic, messages, partition, callback):
        if not isinstance(messages, list):
            raise TypeError("messages must be a list")
        check_number(partition, "partition", MOST_PARTITION)
        self.sender, self.producer, self.topic = sender, producer, topic
        self.messages, self.kept, self.is_plain = list(messages), [], True
        self.is_left_alone = sender.leaves_alone(topic)
        if self.is_left_alone:
            self.usual_rest = -1 if is_unassigned(partition) else partition, callback, None, None
        elif callback is not None or not is_unassigned(partition):
            self.usual_rest = None if is_unassigned(partition) else partition, callback, None, None
        self.checked = <Checked*>PyMem_Calloc(len(self.messages) or 1, sizeof(Checked))
        if self.checked == NULL:
            raise MemoryError
        try:
            for message in self.messages:
                self.check_and_place(message, &self.checked[self.count])
                self.count += 1
        except (TypeError, ValueError) as error:
            error.add_note(f"in the message at index {self.count}")
            raise

    def __dealloc__(self):
        PyMem_Free(self.checked)

    def send(self):
        """Queue the messages, mark those that fail with `_error`, and count the others."""
        if self.may_go_by_partition() and self.route.passage.enter(self.route.edition):
            try:
                self.send_by_partition()
            finally:
                self.route.passage.leave()
        for position in range(self.count):
            self.send_or_mark(&self.checked[position])
        return self.queued

    cdef int check_and_place(self, object given, Checked* each) except -1:
        if not isinstance(given, dict):
            raise TypeError(f"a message must be a dict, not {type(given).__name__}")
        cdef dict message = <dict>given
        key, value, rest = message.get("key"), message.get("value"), self.usual_rest
        if type(key) is not bytes or type(value) is not bytes or len(message) != 2:
            key = sendable(key)
            check_data(key, "key")
            check_data(value, "value")
            if len(message) > (key is not None) + (value is not None):
                rest = self.check_the_rest(message)
                self.kept.append(rest)
        self.kept.append(key)
        self.kept.append(value)
        each.message, each.rest = <PyObject*>message, <PyObject*>rest
        each.key, each.value, each.placed = <PyObject*>key, <PyObject*>value, UNPLACED
        if rest is None or (<tuple>rest)[0] is None:
            each.placed = self.place(key, value, None if rest is None else (<tuple>rest)[3])
        self.size += (0 if key is None else len(key)) + (0 if value is None else len(value))
        self.is_plain &= rest is None and each.placed != UNPLACED
        return 0

    cdef int place(self, key, value, headers) except -2:
        if self.route is None:
            self.route = self.sender.route(self.topic)
        cdef uint64_t turns = self.route.rule.keyless.turns_taken
        cdef int partition = self.route.place(key, value, headers)
        # A turn is taken only when the record is sent, so that those which are refused take none.
        if self.route.rule.keyless.turns_taken != turns and self.route.rule.keyless.give_back(turns):
            return UNPLACED
        return partition

    cdef object check_the_rest(self, dict message):
        partition, callback = message.get("partition"), message.get("callback")
        timestamp, headers = message.get("timestamp"), message.get("headers")
        check_number(partition, "partition", MOST_PARTITION)
        check_extras(timestamp, headers)
        message.pop("_error", None)
        usual = self.usual_rest or NO_REST
        rest = (
            usual[0] if self.is_left_alone or is_unassigned(partition) else partition,
            usual[1] if callback is None else callback, timestamp, headers,
        )
        return None if rest == NO_REST else rest

    cdef bint may_go_by_partition(self) except -1:
        """Not where the queue is likely to fill, since the last messages should then be the ones refused."""
        if not (self.is_plain and self.count and self.sender.outlet.goes_direct):
            return False
        if self.route.partitions > 16 * self.count:
            return False
        queued = self.sender.users.unless_closed(stock_length, self.producer)
        fits = self.sender.switch.room.likely_fits(queued, self.count, self.size)
        return fits and follow(self.sender.outlet.link.handle) != NULL

    cdef int send_by_partition(self) except -1:
        """The highest first: if the topic has become smaller, we learn it before anything is misplaced."""
        cdef Checked** firsts = <Checked**>PyMem_Calloc(self.route.partitions, sizeof(Checked*))
        cdef Checked* each
        cdef int partition
        cdef Py_ssize_t position
        if firsts == NULL:
            raise MemoryError
        try:
            for position in reversed(range(self.count)):
                each = &self.checked[position]
                each.next, firsts[each.placed] = firsts[each.placed], each
            for partition in reversed(range(self.route.partitions)):
                while firsts[partition] != NULL and not self.route.passage.is_marked(partition):
                    if not self.send_block(&firsts[partition]):
                        return 0
        finally:
            PyMem_Free(firsts)
        return 0

    cdef bint send_block(self, Checked** rest) except -1:
        """Send a partition's next messages in one call. Return False if the others must go one by one."""
        cdef RawMessage[BLOCK] block
        cdef Checked* each = rest[0]
        cdef int size = 0, position
        cdef Span key, value
        while size < BLOCK and rest[0] != NULL:
            read_data(<object>rest[0].key, &key)  # which cannot fail once they are checked
            read_data(<object>rest[0].value, &value)
            memset(&block[size], 0, sizeof(RawMessage))
            block[size].key, block[size].key_len = <void*>key.data, key.size
            block[size].payload, block[size].len = <void*>value.data, value.size
            rest[0], size = rest[0].next, size + 1
        self.sender.users.begin_send()
        produce_many(self.sender.outlet.link.rd, self.route.ledger.raw, each.placed, block, size)
        self.sender.users.end_send()
        cdef bint is_stale = False
        for position in range(size):
            if not block[position].err:
                self.route.count_key(Span(<uint8_t*>block[position].key, block[position].key_len))
                self.route.tally.add(each.placed, 1)
                each.is_done, self.queued = True, self.queued + 1
            elif not is_stale:
                is_stale = self.withdraw_or_mark(each, self.sender.outlet.link.refusal(block[position].err))
            each = each.next
        return not is_stale and self.blocker is None

    cdef bint withdraw_or_mark(self, Checked* each, refusal) except -1:
        """Return whether the refusal shows the route to be stale."""
        if isinstance(refusal, KafkaException):
            if self.sender.watcher.withdraw(self.topic, self.route, refusal.args[0]):
                return True
        self.mark(each, refusal)
        each.is_done = True
        return False

    cdef int send_or_mark(self, Checked* each) except -1:
        if each.is_done:
            return 0
        if self.blocker is not None:
            (<dict>each.message)["_error"] = self.blocker
            return 0
        try:
            self.send_one(each)
            self.queued += 1
        except (BufferError, ValueError, KafkaException) as refusal:
            self.mark(each, refusal)
        return 0

    cdef int send_one(self, Checked* each) except -1:
        explicit, callback, timestamp, headers = <object>each.rest or NO_REST
        key, value = <object>each.key, <object>each.value
        if explicit is not None:
            return self.sender.send_explicit(
                self.producer, explicit, self.topic, value, key, callback, timestamp, headers
            )
        cdef Route route = self.sender.route(self.topic)
        return self.sender.send_placed(
            self.producer, route, each.placed if route.edition == self.route.edition else UNPLACED,
            self.topic, value, key, callback, timestamp, headers,
        )

    cdef int mark(self, Checked* each, refusal) except -1:
        if isinstance(refusal, BufferError):
            error = self.blocker = KafkaError(KafkaError._QUEUE_FULL, f"Message failed: {refusal}")
        elif isinstance(refusal, ConfigError):  # the topic changed in the middle of the batch
            error = self.blocker = KafkaError(KafkaError._UNKNOWN_PARTITION, str(refusal))
        elif isinstance(refusal, ValueError):  # a proposed rule reads a field that it lacks
            error = KafkaError(KafkaError._INVALID_ARG, str(refusal))
        elif refusal.args[0].retriable():
            error = self.blocker = refusal.args[0]
        else:
            code, text = refusal.args[0].code(), refusal.args[0].str()
            error = KafkaError(code, text.replace("Unable to produce message", "Message failed"))
        (<dict>each.message)["_error"] = error
        return 0
