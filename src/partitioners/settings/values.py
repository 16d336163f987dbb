"""Reads a setting's value, given as text or as the natural Python value."""

import pkgutil
import re
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from partitioners.errors import ConfigError

INT32_MAX = 2**31 - 1
_LONGEST_QUOTE = 80
# Names that no setting reads as syntax. Stored placements depend on this, so it never changes.
_PLAIN_NAME = re.compile(rb"(?!(?i:hex|call):)[A-Za-z0-9_.:/@#|+-]+")


def quote(value: object) -> str:
    """Show a user's value in a message: escaped, and cut if it is long."""
    if isinstance(value, int) and value.bit_length() > 4 * _LONGEST_QUOTE:
        return "an enormous number"
    if not isinstance(value, str | bytes | int | float | None):
        return f"a {type(value).__name__}"
    shown = repr(value)
    return shown if len(shown) <= _LONGEST_QUOTE else shown[:_LONGEST_QUOTE] + "..."


def shown(key: bytes) -> str:
    """Return a key as plain text, or as `hex:...` if it is binary or would not show as it is."""
    text = key.decode(errors="surrogateescape")
    is_plain = text.isprintable() and text == text.strip() and text and not text.lower().startswith("hex:")
    return text if is_plain else f"hex:{key.hex()}"


def suggestion(word: str, known: Collection[str], prefix: str = "") -> str:
    nearest = get_close_matches(word[:_LONGEST_QUOTE], known, n=1, cutoff=0.5)
    return f" Did you mean {prefix + nearest[0]!r}?" if nearest else ""


def integer(setting: str, value: object, *, least: int, most: int = INT32_MAX) -> int:
    number: object = value
    if isinstance(value, str) and (digits := re.fullmatch(r"\s*([+-]?[0-9]{1,20})(?:\.0)?\s*", value)):
        number = int(digits[1])
    elif isinstance(value, float) and value.is_integer():
        number = int(value)
    elif hasattr(value, "__index__") and not isinstance(value, bool):
        number = value.__index__()
    if type(number) is not int or not least <= number <= most:
        raise ConfigError(f"{setting} must be a whole number from {least} to {most}, not {quote(value)}")
    return number


def name_bytes(setting: str, name: object) -> bytes:
    """Return the bytes that a name stands for: its UTF-8, or what follows `hex:`."""
    if isinstance(name, bytes):
        return name
    if not isinstance(name, str):
        raise ConfigError(
            f"{setting}: a name must be text, not {quote(name)}. "
            "Put it in quotes (YAML reads NO as false, and 007 as a number)"
        )
    try:
        return bytes.fromhex(name[4:]) if name[:4].lower() == "hex:" else name.encode()
    except ValueError:
        raise ConfigError(f"{setting}: {quote(name)} is neither text nor hex: with pairs of digits") from None


def name_text(name: bytes) -> str:
    """Write a name in the one way that a stored placement does."""
    return name.decode() if _PLAIN_NAME.fullmatch(name) else f"hex:{name.hex()}"


def separator(value: object) -> bytes:
    found = name_bytes("partitioner.separator", value)
    if not found:
        raise ConfigError("partitioner.separator is empty. Give the text that ends a prefix, such as ':'")
    if isinstance(value, str) and value.strip() not in ("", value):
        raise ConfigError(
            f"partitioner.separator is {quote(value)}, and its spaces may be a slip. "
            f"Write {quote(value.strip())}, or 'hex:{found.hex()}' if keys do have them"
        )
    return found


def imported(setting: str, path: str) -> Any:
    """Return the object at `module:name`."""
    try:
        return pkgutil.resolve_name(":".join(part.strip() for part in path.split(":")))
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"{setting}: cannot import {quote(path)} as module:name: {error}") from error
