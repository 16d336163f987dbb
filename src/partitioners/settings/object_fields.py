"""Fields under `partitioner.read=objects`, and how their bytes travel with a serialized record."""

import copy
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from partitioners._native.rules.fields import Field
from partitioners._native.rules.spans import header_pairs, to_bytes
from partitioners.errors import ConfigError
from partitioners.settings.object_bytes import bytes_of, follow
from partitioners.settings.paths import JsonField, Path

NO_OBJECTS = (
    "partitioner.read=objects reads a record before it is serialized, and this producer is given only its "
    "bytes. Use partitioners.SerializingProducer or partitioners.adapters.AsyncSerializingProducer"
)


class ObjectField:
    #: Whether the key alone decides it.
    follows_key = False

    def __init__(self, name: str, token: Hashable) -> None:
        self.name = name
        #: The same for fields that give the same bytes, whichever rule they belong to.
        self.token = token

    def read(self, key: Any, value: Any, headers: Any) -> bytes | None:
        raise NotImplementedError

    def __call__(self, headers: object) -> bytes | None:
        if type(headers) is not Carrier:
            raise ConfigError(NO_OBJECTS)
        return headers.objects.field(self)


class KeyPart(ObjectField):
    """`key`, `prefix` and `skip:N`, which cut the key object's bytes."""

    follows_key = True

    def __init__(self, cut: Field, separator: bytes) -> None:
        super().__init__(cut.name, (cut.name, separator))
        self._cut = cut

    def read(self, key: Any, value: Any, headers: Any) -> bytes | None:
        try:
            return self._cut.read(key if type(key) is str else bytes_of(key))
        except TypeError as error:
            raise TypeError(
                f"the field {self.name} cannot read this key: {error}. Name a part of it, "
                "as in partitioner.route.by=key:id"
            ) from None


class Member(ObjectField):
    """What a path finds in the key or the value. Text and bytes there are JSON."""

    def __init__(self, name: str, path: Path, *, of_key: bool) -> None:
        super().__init__(name, name)
        self.follows_key, self._steps, self._json = of_key, path.steps, JsonField(name, path)

    def read(self, key: Any, value: Any, headers: Any) -> bytes | None:
        root = key if self.follows_key else value
        if isinstance(root, (str, bytes, bytearray, memoryview)):
            return bytes_of(self._json.find(to_bytes(root), "key" if self.follows_key else "value"))
        found = follow(root, self._steps)
        try:
            return bytes_of(found)
        except TypeError as error:
            raise ValueError(
                f"the field {self.name} cannot be hashed: {error}. Route by one of those"
            ) from None


class Called(ObjectField):
    def __init__(self, name: str, function: Callable[..., object]) -> None:
        super().__init__(name, id(function))
        self._function = function

    def read(self, key: Any, value: Any, headers: Any) -> bytes | None:
        found = self._function(key, value, header_pairs(headers))
        try:
            return bytes_of(found)
        except TypeError as error:
            raise TypeError(f"the result of the field {self.name} cannot be hashed: {error}") from None


class Objects:
    """One record as the user passed it. It is placed later, when the user may have changed the objects."""

    __slots__ = ("_found", "_is_copy", "_parts")

    def __init__(
        self, key: object, value: object, headers: object, fields: Iterable[ObjectField], *, is_final: bool
    ) -> None:
        """Read `fields` now. Unless they are final, keep the objects for those of another rule."""
        self._parts = None if is_final else (key, value, headers)
        self._is_copy = False
        self._found: dict[Hashable, bytes | Exception | None] = {}
        for field in fields:
            try:
                self._found[field.token] = field.read(key, value, headers)
            except Exception as error:  # raised only if this record's place depends on the field
                self._found[field.token] = error

    def field(self, field: ObjectField) -> bytes | None:
        if field.token not in self._found:
            if self._parts is None:
                raise RuntimeError(
                    f"the topic's rule changed while this record waited, and its objects could not be copied "
                    f"for the field {field.name}. Produce it again"
                )
            return field.read(*self._parts)
        found = self._found[field.token]
        if isinstance(found, Exception):
            raise found
        return found

    def detach(self) -> None:
        """Stop depending on the user's objects, since the record has to wait."""
        if self._parts is not None and not self._is_copy:
            self._is_copy = True
            try:
                self._parts = copy.deepcopy(self._parts)
            except Exception:
                self._parts = None


class Carrier(list[Any]):
    """A record's headers, with its objects beside them. Headers reach every place that a record does."""

    __slots__ = ("objects",)
    objects: Objects

    def copy(self) -> "Carrier":
        return carry(self.objects, self)


def carry(objects: Objects, headers: Any) -> Carrier:
    carrier = Carrier(headers.items() if hasattr(headers, "items") else headers or ())
    carrier.objects = objects
    return carrier


def held_headers(headers: Any) -> list[tuple[str, bytes | None]]:
    """Return a copy that nothing the user does can change."""
    if type(headers) is not Carrier:
        return header_pairs(headers)
    headers.objects.detach()
    return carry(headers.objects, header_pairs(headers))
