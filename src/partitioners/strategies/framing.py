"""Refuses to compare the settings' names with keys that Schema Registry has encoded."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import cached_property

from partitioners._native.rules.fields import Field
from partitioners._native.rules.frames import FrameCheck

# Any other skip:N shows that the key has a layout of the user's own, such as a number and then text.
_CHECKED = ("key", "prefix", "skip:0", "skip:5")


@dataclass(frozen=True)
class Naming:
    """Names that are compared with a field."""

    #: The settings that list them.
    setting: str
    field: Field
    names: Set[bytes]

    @cached_property
    def has_framed_names(self) -> bool:
        return any(name.startswith(b"\0") for name in self.names)

    @property
    def complaint(self) -> str:
        return (
            f"this key is in Schema Registry's encoding, so its field {self.field.name} cannot match the "
            f"names in {self.setting}. Set partitioner.read=objects, and give the key unserialized to a "
            "SerializingProducer; or, if a framework serializes it, read the name from header:NAME. "
            "On a topic with records, that moves keys"
        )


def check_for(namings: Iterable[Naming]) -> FrameCheck | None:
    check = None
    for naming in namings:
        # Whoever lists a binary name has written the names for the bytes as they are.
        if naming.field.name in _CHECKED and all(map(_is_text, naming.names)):
            check = FrameCheck(naming.field, naming.names, naming.complaint, check)
    return check


def _is_text(name: bytes) -> bool:
    try:
        return all(character >= " " for character in name.decode())
    except UnicodeDecodeError:
        return False
