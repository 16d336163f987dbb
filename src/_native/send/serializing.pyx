"""What a serializing producer does for each record, while it still has the objects."""

from ..rules.object_fields cimport Objects, carry, read_fields
from .route cimport Route

from confluent_kafka.error import KeySerializationError, ValueSerializationError
from confluent_kafka.serialization import MessageField, SerializationContext

from ..rules.spans import to_bytes
from .batches import check_record

cdef object KEY = MessageField.KEY, VALUE = MessageField.VALUE


cpdef bint is_placed_by_us(partition) except -1:
    return partition is None or partition == -1


cdef class Reading:
    """For one topic. A managed one gives its `routes`, and any other its `fields`."""

    cdef tuple fields
    cdef dict routes
    cdef object topic
    cdef bint checks_names

    def __init__(self, *, bint checks_names, tuple fields not None = (), dict routes=None, topic=None):
        self.checks_names, self.fields, self.routes, self.topic = checks_names, fields, routes, topic

    cpdef Objects capture(self, key, value, headers):
        """Call this before the serializers, which may change the objects, as encrypting ones do."""
        if self.routes is None:
            return read_fields(key, value, headers, self.fields, True) if self.fields else None
        cdef Route route = self.routes.get(self.topic)
        fields = () if route is None else getattr(route.rule, "object_fields", ())
        cdef Objects objects = read_fields(key, value, headers, fields, False)
        if route is not None and route.passage.enter(route.edition):
            route.passage.leave()
        else:  # the rule that will place it is not known yet
            objects.copy_parts()
        return objects

    cpdef object headers_to_send(self, Objects objects, key, key_bytes, headers):
        """Raise `ConfigError` if the key's encoding defeats the settings' names."""
        if self.checks_names and key_bytes is not None:
            self._check_names(key, to_bytes(key_bytes), headers)
        if objects is None:
            return headers
        if headers is not None and not isinstance(headers, (list, dict)):
            check_record(None, None, None, headers)
        return carry(objects, headers)


def serialize(producer, readings, topic, key, value, headers, partition):
    """Return the key, value and headers to send."""
    cdef Reading reading = readings[topic]
    if reading is not None and not is_placed_by_us(partition):
        reading = None
    cdef Objects objects = None if reading is None else reading.capture(key, value, headers)
    key_bytes, context = key, SerializationContext(topic, KEY, headers)
    if (serializer := producer._key_serializer) is not None:
        try:
            key_bytes = serializer(key, context)
        except Exception as error:
            raise KeySerializationError(error) from error
    context.field = VALUE
    if (serializer := producer._value_serializer) is not None:
        try:
            value = serializer(value, context)
        except Exception as error:
            raise ValueSerializationError(error) from error
    if reading is not None:
        headers = reading.headers_to_send(objects, key, key_bytes, headers)
    return key_bytes, value, headers
