"""The part of a record that decides its partition."""

cimport cython
from libc.stdint cimport uint8_t
from libc.string cimport memchr, memcmp

from .json_fields cimport JsonScanner
from .spans cimport absent, copy, view

from .spans import header_pairs, to_bytes


cdef object last_header(object headers, str name):
    """Return the last value under a name, as Java's `lastHeader` does."""
    if headers is None:
        return None
    if isinstance(headers, dict) or (not isinstance(headers, list) and hasattr(headers, "items")):
        return headers.get(name)
    found = None
    for header, value in headers:
        if header == name:
            found = value
    return found


cdef inline Py_ssize_t size_before(Span key, Span separator) noexcept nogil:
    """Return where the separator first begins, or else the key's size."""
    cdef const uint8_t* found
    cdef Py_ssize_t start = 0, starts = key.size - separator.size + 1
    while start < starts:
        found = <const uint8_t*>memchr(key.data + start, separator.data[0], starts - start)
        if found == NULL:
            break
        if separator.size == 1 or memcmp(found, separator.data, separator.size) == 0:
            return found - key.data
        start = found - key.data + 1
    return key.size


@cython.final
cdef class Field:
    def __init__(
        self, str name, *, bytes before=None, skip=None, str header=None, JsonScanner json=None,
        call=None, carried=None,
    ):
        """`carried` is given a record's headers, which carry what was read from its objects."""
        self.name = name
        if before is not None:
            self.kind = PREFIX
            self.argument = view(before, &self.separator)
        elif skip is not None:
            self.kind = SKIP
            self.skipped = skip
        elif header is not None:
            self.kind = HEADER
            self.argument = header
        elif json is not None:
            self.kind = JSON
            self.argument = json
        elif call is not None:
            self.kind = CALL
            self.argument = call
        elif carried is not None:
            self.kind = OBJECT
            self.argument = carried
        self.in_key = self.kind in (WHOLE_KEY, PREFIX, SKIP)
        self.follows_key = self.in_key or (self.kind == OBJECT and carried.follows_key)

    @property
    def carried(self):
        return self.argument if self.kind == OBJECT else None

    def read(self, key, value=None, headers=None):
        """Return the field's bytes, or None if the record has no such field."""
        cdef Span whole, found
        _key = view(key, &whole)
        _found = self.find(whole, value, headers, &found)
        return copy(found)

    cdef Span cut(self, Span key) noexcept nogil:
        """Return a field that lies within the key."""
        if key.data == NULL:
            return key
        if self.kind == PREFIX:
            key.size = size_before(key, self.separator)
        elif self.kind == SKIP:
            if key.size < self.skipped:
                return absent()
            key.data += self.skipped
            key.size -= self.skipped
        return key

    cdef bint find_in_key(self, Span key, Span* found) noexcept nogil:
        """As `require`, but return False where that would need Python, to read the field or to raise."""
        if not self.in_key:
            return False
        found[0] = self.cut(key)
        return not is_lacking(key, found[0])

    cdef object find(self, Span key, object value, object headers, Span* found):
        """Point `found` at the field. It is valid for as long as the key and the result are held."""
        if self.in_key:
            found[0] = self.cut(key)
            return None
        if self.kind == JSON:
            return (<JsonScanner>self.argument).point_at(value, found)
        if self.kind == HEADER:
            field = last_header(headers, self.argument)
        elif self.kind == OBJECT:
            field = self.argument(headers)
        else:
            field = self.argument(copy(key), to_bytes(value), header_pairs(headers))
        try:
            return view(field, found)
        except TypeError as error:
            raise TypeError(f"the field {self.name}: {error}") from None

    cdef object require(self, Span key, object value, object headers, Span* found):
        """As `find`, but a keyed record must have the field."""
        owner = self.find(key, value, headers, found)
        if is_lacking(key, found[0]):
            needs_value = self.kind != HEADER and not self.follows_key
            what = "tombstone" if value is None and needs_value else "record"
            raise ValueError(
                f"this keyed {what} lacks the field {self.name}, which it is routed by. "
                "Give it the field, or pass partition= to place it yourself"
            )
        return owner
