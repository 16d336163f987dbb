"""Keys to and from text."""

import os
import re

from partitioners import keys
from partitioners.errors import ConfigError
from partitioners.settings import assignments, values

KEY_TYPES = ("string", "int32", "int64", "uuid", "hex")


def serialize(text: str, key_type: str = "string") -> bytes:
    """Return the bytes that a producer would send for a key typed as `text`."""
    try:
        if key_type == "string":
            return os.fsencode(text)  # which gives back a command line's own bytes
        if key_type == "hex":
            return bytes.fromhex(re.sub(r"(?i)^\s*(0x|hex:)", "", text))
        if key_type == "uuid":
            return keys.uuid(text.strip())
        return {"int32": keys.int32, "int64": keys.int64}[key_type](int(text))
    except ValueError:
        raise ValueError(f"{values.quote(text)} is not a valid {key_type} key") from None


def as_name(key: bytes) -> str:
    """Return a key as a name in an assignment, which a shell or a properties file leaves alone too."""
    text = values.shown(key)
    try:
        read_back = list(assignments.by_name(assignments.entries("", f"{text}=0")))
    except ConfigError:
        read_back = []
    return text if read_back == [key] and not re.search(r"""["'`$\\]""", text) else f"hex:{key.hex()}"
