"""Dotted paths, and what they find in JSON."""

import json
from dataclasses import dataclass

from partitioners.errors import ConfigError
from partitioners.settings import values

_FRAME_SIZE = 5
# Numbers stay as they were written, so that no language's float formatting decides a partition.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


@dataclass(frozen=True)
class Path:
    steps: tuple[str, ...]

    @classmethod
    def parse(cls, setting: str, path: str) -> "Path":
        steps = tuple(step.strip() for step in path.removeprefix("$.").split("."))
        if not all(steps):
            raise ConfigError(f"{setting}: {values.quote(path)} is not a dotted path, such as customer.id")
        return cls(steps)

    @property
    def text(self) -> str:
        # A member that is named "$" must not be read back as the root.
        return ("$." if self.steps[0] == "$" else "") + ".".join(self.steps)


@dataclass(frozen=True)
class JsonField:
    """Defines what a path finds, and every refusal. `JsonScanner` is a shortcut to the same results."""

    name: str
    path: Path
    #: Whether it reads past Schema Registry's frame.
    unframes: bool = True

    def find(self, text: bytes, part: str) -> str | None:
        is_framed = len(text) > _FRAME_SIZE and text[0] == 0
        try:
            document = text[_FRAME_SIZE:] if is_framed and self.unframes else text
            node = _DECODER.decode(document.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            cure = (
                ". For Avro or Protobuf, use a SerializingProducer with partitioner.read=objects" * is_framed
            )
            raise ValueError(
                f"the field {self.name} is routed by, but the record's {part} is not JSON: {error}{cure}"
            ) from None
        for step in self.path.steps:
            if isinstance(node, list) and step.isdecimal() and int(step) < len(node):
                node = node[int(step)]
            else:
                node = node.get(step) if isinstance(node, dict) else None
        if isinstance(node, dict | list):
            raise ValueError(
                f"the field {self.name} holds an object or array. Route by a string or number within it"
            )
        return json.dumps(node) if isinstance(node, bool) else node
