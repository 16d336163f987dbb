"""`produce_batch`: checks and places every message first, so that a bad one leaves nothing half sent."""

cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT32_MAX, INT64_MAX, uint64_t

from .route cimport Route
from .sender cimport UNPLACED, Sender, is_unassigned, sendable

from confluent_kafka.cimpl import KafkaError, KafkaException

from partitioners.errors import ConfigError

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


cdef int check_headers(object headers) except -1:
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
    check_number(timestamp, "timestamp", MOST_TIMESTAMP)
    if headers is not None:
        check_headers(headers)


cdef object in_batch_words(error):
    """The stock `produce_batch` words a refusal otherwise than `produce` does."""
    before, found, cause = error.str().partition("Unable to produce message: ")
    return KafkaError(error.code(), f"Message failed: {cause}") if found and not before else error


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Checked:
    """A message of a batch, as it was when it was checked."""

    cdef dict message
    cdef object key, value, headers, timestamp, callback
    cdef object explicit  # its own partition or the call's, or None
    cdef int placed


cdef class Batch:
    cdef Sender sender
    cdef object producer, topic, callback, default_partition
    cdef Route route
    cdef list checked

    def __init__(self, Sender sender not None, producer, topic, messages, partition, callback):
        if not isinstance(messages, list):
            raise TypeError("messages must be a list")
        check_number(partition, "partition", MOST_PARTITION)
        self.sender, self.producer, self.topic, self.callback = sender, producer, topic, callback
        self.default_partition, self.checked = None if is_unassigned(partition) else partition, []
        try:
            for message in list(messages):
                self.checked.append(self.check_and_place(message))
        except (TypeError, ValueError) as error:
            error.add_note(f"in the message at index {len(self.checked)}")
            raise

    def send(self):
        """Queue the messages, mark those that fail with `_error`, and count the others."""
        cdef Checked each, scout = self.send_scout()
        cdef Py_ssize_t queued = scout is not None
        # After an error that the caller will retry, a later record must not slip in and overtake.
        blocker = None
        for each in self.checked:
            if each is scout:
                continue
            if blocker is not None:
                each.message["_error"] = blocker
                continue
            try:
                self.send_one(each)
                queued += 1
            except BufferError as full:
                blocker = KafkaError(KafkaError._QUEUE_FULL, f"Message failed: {full}")
                each.message["_error"] = blocker
            except ConfigError as misfit:  # the topic changed in the middle of the batch
                each.message["_error"] = blocker = KafkaError(KafkaError._UNKNOWN_PARTITION, str(misfit))
            except KafkaException as failure:
                each.message["_error"] = in_batch_words(failure.args[0])
                if failure.args[0].retriable():
                    blocker = failure.args[0]
        return queued

    cdef Checked check_and_place(self, object given):
        if not isinstance(given, dict):
            raise TypeError(f"a message must be a dict, not {type(given).__name__}")
        cdef dict message = <dict>given
        cdef Checked each = Checked.__new__(Checked)
        each.message, each.callback, each.explicit = message, self.callback, self.default_partition
        each.key, each.value = sendable(message.get("key")), message.get("value")
        check_data(each.key, "key")
        check_data(each.value, "value")
        if len(message) > (each.key is not None) + (each.value is not None):
            self.check_the_rest(each)
        if each.explicit is not None:
            return each
        if self.route is None:
            self.route = self.sender.route(self.topic)
        cdef uint64_t turns = self.route.rule.keyless.turns_taken
        each.placed = self.route.place(each.key, each.value, each.headers)
        # A turn is taken only when the record is sent, so that those which are refused take none.
        if self.route.rule.keyless.turns_taken != turns and self.route.rule.keyless.give_back(turns):
            each.placed = UNPLACED
        return each

    cdef int check_the_rest(self, Checked each) except -1:
        cdef dict message = each.message
        partition, callback = message.get("partition"), message.get("callback")
        each.headers, each.timestamp = message.get("headers"), message.get("timestamp")
        check_number(partition, "partition", MOST_PARTITION)
        check_number(each.timestamp, "timestamp", MOST_TIMESTAMP)
        if each.headers is not None:
            check_headers(each.headers)
        each.explicit = each.explicit if is_unassigned(partition) else partition
        each.callback = each.callback if callback is None else callback
        message.pop("_error", None)
        return 0

    cdef Checked send_scout(self):
        """Send the highest partition's first message ahead of the others, and return it if it was queued.

        If the topic has become smaller, we so learn it before anything is misplaced.
        """
        cdef Checked each, scout = None
        cdef int highest = 0
        for each in self.checked:
            if each.explicit is not None or each.placed == UNPLACED:  # which may be bound there too
                return None
            if each.placed > highest:
                scout, highest = each, each.placed
        if scout is None or self.sender.outlet.wrapper is not None or self.sender.unsettled:
            return None
        try:
            self.sender.send_on(
                self.producer, self.route, scout.placed, self.topic, scout.value, scout.key, scout.callback,
                scout.timestamp, scout.headers,
            )
            return scout
        except KafkaException as error:
            self.sender.watcher.withdraw(self.topic, self.route, error.args[0])
        except BufferError:
            pass
        return None

    cdef int send_one(self, Checked each) except -1:
        if each.explicit is not None:
            return self.sender.send_explicit(
                self.producer, each.explicit, self.topic, each.value, each.key, each.callback, each.timestamp,
                each.headers,
            )
        cdef Route route = self.sender.route(self.topic)
        return self.sender.send_placed(
            self.producer, route, each.placed if route.partitions == self.route.partitions else UNPLACED,
            self.topic, each.value, each.key, each.callback, each.timestamp, each.headers,
        )
