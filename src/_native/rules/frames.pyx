"""Catches a name that Schema Registry's encoding of a key hides from the settings.

Other keys begin with zeros too, so the frame alone proves nothing. A key is refused only if it holds one of
the names, written as Avro, Protobuf or JSON write text, and would be placed as if it did not.
"""

cimport cython
from libc.stdint cimport uint8_t
from libc.string cimport memchr

from .fields cimport PREFIX, last_header
from .hashes cimport murmur2

from partitioners.errors import ConfigError

KEY_SCHEMA_HEADER = "__key_schema_id"
cdef str key_schema_header = KEY_SCHEMA_HEADER


@cython.final
cdef class FrameCheck:
    def __cinit__(self, Field field not None, names, str complaint not None, FrameCheck next=None):
        if not field.in_key:
            raise ValueError("only a field within the key can be framed")
        self.field, self.names, self.complaint, self.next = field, Names(names), complaint, next

    cdef bint hides_name(self, Span key, Py_ssize_t start) noexcept nogil:
        """Ask this check and the later ones. The encoded key begins at `start`."""
        if self.next is not None and self.next.hides_name(key, start):
            return True
        if self.is_name(self.field.cut(key)):
            return False
        return self.spells_name(Span(key.data + start, key.size - start))

    cdef bint spells_name(self, Span payload) noexcept nogil:
        cdef Py_ssize_t at, start, number
        cdef const uint8_t* closing
        for at in range(payload.size - 1):
            start, number = at + 1, payload.data[at]
            if number == ord('"'):
                closing = <const uint8_t*>memchr(payload.data + start, ord('"'), payload.size - start)
                if closing != NULL and self.gives_name(payload, start, closing - payload.data - start):
                    return True
            if number & 0x80:  # a varint of two bytes
                if payload.data[at + 1] & 0x80:
                    continue
                start, number = at + 2, (number & 0x7f) | payload.data[at + 1] << 7
            # Protobuf writes a length as it is, and Avro doubles it.
            if self.gives_name(payload, start, number):
                return True
            if number & 1 == 0 and self.gives_name(payload, start, number >> 1):
                return True
        return self.gives_name(payload, 0, payload.size)

    cdef bint gives_name(self, Span payload, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
        if start + size > payload.size:
            return False
        cdef Span text = Span(payload.data + start, size)
        if self.field.kind == PREFIX:
            text = self.field.cut(text)
        return text.size > 0 and self.is_name(text)

    cdef bint is_name(self, Span text) noexcept nogil:
        return text.data != NULL and self.names.find(text, murmur2(text.data, text.size)) >= 0

    cdef int check(self, Span key, Py_ssize_t start) except -1:
        if self.next is not None:
            self.next.check(key, start)
        if self.hides_name(key, start):
            raise ConfigError(self.complaint)
        return 0

    cdef int check_by_header(self, Span key, object headers) except -1:
        """A key whose schema's id is in a header has no frame."""
        if key.data != NULL and isinstance(headers, (list, dict)):
            try:
                schema = last_header(headers, key_schema_header)
            except (TypeError, ValueError):  # malformed headers, which sending them reports
                return 0
            if schema is not None:
                self.check(key, 0)
        return 0
