"""Fields under `partitioner.read=objects`, and how their bytes travel with a serialized record."""

cimport cython

from .fields cimport Field
from .object_bytes cimport bytes_of, follow, is_text
from .spans cimport Span, copy, view

from copy import deepcopy

from partitioners.errors import ConfigError

from .spans import header_pairs, to_bytes

NO_OBJECTS = (
    "partitioner.read=objects reads a record before it is serialized, and this producer is given only its "
    "bytes. Use partitioners.SerializingProducer or partitioners.adapters.AsyncSerializingProducer"
)
# In place of a key or value that is not kept.
cdef object GONE = object()


cdef class ObjectField:
    cdef object read(self, key, value, headers):
        raise NotImplementedError

    def __call__(self, headers):
        if type(headers) is not Carrier:
            raise ConfigError(NO_OBJECTS)
        return (<Carrier>headers).objects.field(self)


@cython.final
cdef class KeyPart(ObjectField):
    """`key`, `prefix` and `skip:N`, which cut the key object's bytes."""

    cdef Field cut
    cdef str setting

    def __cinit__(self, str setting not None, Field cut not None, bytes separator not None):
        self.setting = setting
        self.name, self.token, self.follows_key, self.cut = cut.name, (cut.name, separator), True, cut

    cdef object read(self, key, value, headers):
        cdef Span span
        try:
            _owner = view(key if type(key) is str else bytes_of(key), &span)
        except TypeError as error:
            raise TypeError(
                f"the field {self.name} cannot read this key: {error}. Name a part of it, "
                f"as in {self.setting}=key:id"
            ) from None
        return copy(self.cut.cut(span))


@cython.final
cdef class Member(ObjectField):
    """What a path finds in the key or the value. Text and bytes there are JSON."""

    cdef tuple steps
    cdef object find_in_json

    def __cinit__(self, str name not None, steps, find_in_json, *, bint of_key):
        self.name, self.token, self.follows_key = name, name, of_key
        self.steps, self.find_in_json = tuple(steps), find_in_json

    cdef object read(self, key, value, headers):
        root = key if self.follows_key else value
        if is_text(root):
            return bytes_of(self.find_in_json(to_bytes(root), "key" if self.follows_key else "value"))
        found = follow(root, self.steps)
        try:
            return bytes_of(found)
        except TypeError as error:
            raise ValueError(
                f"the field {self.name} cannot be hashed: {error}. Route by one of those"
            ) from None


@cython.final
cdef class Called(ObjectField):
    cdef object function

    def __cinit__(self, str name not None, function):
        self.name, self.token, self.function = name, id(function), function

    cdef object read(self, key, value, headers):
        found = self.function(key, value, header_pairs(headers))
        try:
            return bytes_of(found)
        except TypeError as error:
            raise TypeError(f"the result of the field {self.name} cannot be hashed: {error}") from None


@cython.final
cdef class Objects:
    """One record as the user passed it. It is placed later, when the user may have changed the objects."""

    def __init__(self):
        raise TypeError("read_fields() makes these")

    cdef object field(self, ObjectField wanted):
        cdef Py_ssize_t at
        for at in range(len(self.fields)):
            known = <ObjectField>self.fields[at]
            if known is wanted or known.token == wanted.token:
                found = self.found[at]
                if isinstance(found, Exception):
                    raise found
                return found
        # Only a stored rule brings new fields, and it has no callable that could read more than one part.
        if (self.key if wanted.follows_key else self.value) is GONE:
            raise RuntimeError(
                f"the topic's rule changed while this record waited, and its objects could not be copied "
                f"for the field {wanted.name}. Produce it again"
            )
        return wanted.read(self.key, self.value, None)

    cdef int copy_parts(self) except -1:
        """A part that cannot be copied stays the user's, which serves until `produce` returns."""
        if not self.is_copied:
            self.is_copied = True
            self.key, self.owns_key = copy_of(self.key)
            self.value, self.owns_value = copy_of(self.value)
        return 0

    cdef int detach(self) except -1:
        """Stop depending on the user's objects, since the record has to wait."""
        self.copy_parts()
        if not self.owns_key:
            self.key = GONE
        if not self.owns_value:
            self.value = GONE
        return 0


cdef tuple copy_of(part):
    """Return a copy and True, or else the part itself and False."""
    if part is GONE:
        return part, False
    try:
        return bytes(part) if type(part) is memoryview else deepcopy(part), True
    except Exception:
        return part, False


cpdef Objects read_fields(key, value, headers, tuple fields, bint is_final):
    """Read `fields` now. Unless they are final, keep the objects for those of another rule."""
    cdef Objects objects = Objects.__new__(Objects)
    cdef ObjectField field
    objects.fields, objects.found = fields, []
    objects.key, objects.value = GONE if is_final else key, GONE if is_final else value
    for field in fields:
        try:
            objects.found.append(field.read(key, value, headers))
        except Exception as error:  # raised only if this record's place depends on the field
            objects.found.append(error)
    return objects


@cython.final
cdef class Carrier(list):
    """A record's headers, with its objects beside them. Headers reach every place that a record does."""

    def __init__(self):
        raise TypeError("carry() makes these")

    def copy(self):
        return carry(self.objects, self)

    def __copy__(self):
        return carry(self.objects, self)

    def __reduce__(self):
        """Whoever stores a record's headers gets only those."""
        return list, (list(self),)


cpdef Carrier carry(Objects objects, headers):
    cdef Carrier carrier = Carrier.__new__(Carrier)
    carrier.objects = objects
    if headers is not None:
        carrier.extend(headers.items() if hasattr(headers, "items") else headers or ())
    return carrier


def held_headers(headers):
    """Return a copy that nothing the user does can change."""
    if type(headers) is not Carrier:
        return header_pairs(headers)
    (<Carrier>headers).objects.detach()
    return carry((<Carrier>headers).objects, header_pairs(headers))
