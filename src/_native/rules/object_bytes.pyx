"""The bytes of a user's object, and of what a path finds within it. docs/placement.md is the contract."""

import enum
import operator
from collections.abc import Mapping, Sequence
from uuid import UUID

from .spans import to_bytes


cpdef object bytes_of(found):
    """Raise `TypeError` for anything that has no one obvious spelling."""
    if type(found) is str:
        return to_bytes(found)
    if type(found) is int:
        return to_bytes(str(found))
    if found is None:
        return None
    if isinstance(found, enum.Enum) and not isinstance(found, enum.Flag):
        return to_bytes(found.value if isinstance(found.value, str) else found.name)
    if is_text(found):
        return to_bytes(found)
    if isinstance(found, bool):
        return b"true" if found else b"false"
    if isinstance(found, UUID):
        return str(found).encode()
    try:
        return bytes_of(operator.index(found))
    except TypeError:
        kind = type(found).__name__
        raise TypeError(f"it is a {kind}, and not text, bytes, an int, a bool, a UUID or an enum") from None


cdef object follow(node, tuple steps):
    """Return what lies at the end of a path, or None if a step finds nothing."""
    described = None  # the Protobuf field that `node` came from
    for step in steps:
        if type(node) is dict and step in <dict>node:
            node, described = (<dict>node)[step], None
        elif node is None or is_text(node):
            return None
        elif isinstance(node, Mapping):
            node = _entry(node, step)
            entry = described and described.message_type
            described = entry.fields_by_name["value"] if entry and entry.GetOptions().map_entry else None
        elif step.isdecimal() and isinstance(node, Sequence):
            node = node[int(step)] if int(step) < len(node) else None
        elif hasattr(node, "ListFields") and hasattr(node, "DESCRIPTOR"):
            described = node.DESCRIPTOR.fields_by_name.get(step)
            is_unset = described is None or (described.has_presence and not node.HasField(step))
            node = None if is_unset else getattr(node, step)
        else:
            # A path may come from a stored placement, whose writer must not reach the interpreter's insides.
            node, described = _attribute(node, step), None
    if described is not None and described.enum_type is not None and isinstance(node, int):
        member = described.enum_type.values_by_number.get(node)
        return node if member is None else member.name
    return node


cdef object _entry(mapping, step):
    """Test before reading, since Protobuf's maps and `defaultdict` would add the entry."""
    for name in (step, int(step)) if step.isdecimal() else (step,):
        try:
            if name in mapping:
                return mapping[name]
        except (TypeError, ValueError):  # a Protobuf map whose keys are of another type
            continue
    return None


cdef object _attribute(node, str step):
    return None if step.startswith("__") else getattr(node, step, None)
