"""`produce_batch`: checks and places every message first, so that a bad one leaves nothing half sent."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT32_MAX, INT64_MAX

from .sender cimport Route, Sender, is_unassigned, sendable

from confluent_kafka.cimpl import KafkaError, KafkaException, Producer

from partitioners.errors import ConfigError

cdef object stock_produce_batch = Producer.produce_batch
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


cdef class Batch:
    cdef Sender sender
    cdef object producer, topic, callback
    cdef Route route
    cdef list messages, partitions
    cdef object default_partition
    cdef bint is_plain  # whether the stock `produce_batch` would send every message whole

    def __init__(self, Sender sender not None, producer, topic, messages, partition, callback):
        if not isinstance(messages, list):
            raise TypeError("messages must be a list")
        check_number(partition, "partition", MOST_PARTITION)
        self.sender, self.producer, self.topic, self.callback = sender, producer, topic, callback
        self.messages, self.default_partition = list(messages), partition
        self.is_plain = sender.wrapper is None and sender.report_filter is None
        self.partitions = []
        try:
            for message in self.messages:
                self.partitions.append(self.check_and_place(message))
        except (TypeError, ValueError) as error:
            error.add_note(f"in the message at index {len(self.partitions)}")
            raise

    def send(self):
        """Queue the messages, mark those that fail with `_error`, and count the others."""
        if self.is_plain and not self.is_diverted():
            queued = self.send_by_partition()
            if self.route is not None:
                self.sender.check_growth(self.route, self.topic)
            return queued
        return self.send_one_by_one(zip(self.messages, self.partitions))

    cdef bint is_diverted(self) except -1:
        if self.sender.unsettled:
            for partition in set(self.partitions):
                if self.sender.switch.diverts(self.topic, partition):
                    return True
        return False

    cdef object explicit_partition(self, dict message):
        partition = message.get("partition")
        if is_unassigned(partition):
            partition = self.default_partition
        return None if is_unassigned(partition) else partition

    cdef object check_and_place(self, object given):
        if not isinstance(given, dict):
            raise TypeError(f"a message must be a dict, not {type(given).__name__}")
        cdef dict message = <dict>given
        key, value, headers = message.get("key"), message.get("value"), None
        sent_key, partition = sendable(key), self.default_partition
        check_data(sent_key, "key")
        check_data(value, "value")
        self.is_plain &= sent_key is key
        if len(message) > (key is not None) + (value is not None):
            headers, timestamp = message.get("headers"), message.get("timestamp")
            check_number(message.get("partition"), "partition", MOST_PARTITION)
            check_number(timestamp, "timestamp", MOST_TIMESTAMP)
            if headers is not None:
                check_headers(headers)
            self.is_plain &= headers is None and timestamp is None
            partition = self.explicit_partition(message)
            message.pop("_error", None)
        if not is_unassigned(partition):
            return partition
        if self.route is None:
            self.route = self.sender.route(self.topic)
        return self.route.place(sent_key, value, headers)

    cdef Py_ssize_t send_by_partition(self) except -1:
        """The stock call costs half as much per record, but takes one partition and no headers."""
        cdef Py_ssize_t position, sent, queued = 0
        cdef dict groups = {}
        cdef list group
        for position in range(len(self.messages)):
            partition = self.partitions[position]
            group = groups.get(partition)
            if group is None:
                group = groups[partition] = []
            group.append(self.messages[position])
        # The highest first: if the topic has become smaller, we learn it before anything is misplaced.
        for partition in sorted(groups, reverse=True):
            group = groups[partition]
            self.sender.refuse_if_sealed()
            sent = stock_produce_batch(self.producer, self.topic, group, partition, self.callback)
            self.sender.tally(self.topic).add(partition, sent)
            queued += sent
            if sent < len(group) and self.route_is_stale(group):
                return queued + self.send_one_by_one([
                    (message, placed) for message, placed in zip(self.messages, self.partitions)
                    if placed < partition or (placed == partition and message.pop("_error", None) is not None)
                ])
        return queued

    cdef bint route_is_stale(self, list group) except -1:
        for message in group:
            if "_error" in message and self.explicit_partition(<dict>message) is None:
                if self.sender.watcher.withdraw(self.topic, self.route, message["_error"]):
                    return True
        return False

    cdef Py_ssize_t send_one_by_one(self, placed) except -1:
        cdef Py_ssize_t queued = 0
        # After an error that the caller will retry, a later record must not slip in and overtake.
        blocker = None
        for message, partition in placed:
            if blocker is not None:
                message["_error"] = blocker
                continue
            try:
                self.send_one(<dict>message, partition)
                queued += 1
            except BufferError as full:
                message["_error"] = blocker = KafkaError(KafkaError._QUEUE_FULL, f"Message failed: {full}")
            except ConfigError as misfit:  # the topic changed in the middle of the batch
                message["_error"] = blocker = KafkaError(KafkaError._UNKNOWN_PARTITION, str(misfit))
            except KafkaException as failure:
                message["_error"] = failure.args[0]
                if failure.args[0].retriable():
                    blocker = failure.args[0]
        return queued

    cdef int send_one(self, dict message, partition) except -1:
        key, value, headers = sendable(message.get("key")), message.get("value"), message.get("headers")
        timestamp, callback = message.get("timestamp"), message.get("callback")
        if callback is None:
            callback = self.callback
        if self.explicit_partition(message) is not None:
            return self.sender.send_explicit(
                self.producer, partition, self.topic, value, key, callback, timestamp, headers
            )
        cdef Route route = self.sender.route(self.topic)
        if route.partitions != self.route.partitions:
            partition = route.place(key, value, headers)
        return self.sender.send_placed(
            self.producer, route, partition, self.topic, value, key, callback, timestamp, headers
        )
