"""Reads the settings that name a field of a record."""

import json
from dataclasses import dataclass

from partitioners._native.rules.fields import Field
from partitioners.errors import ConfigError
from partitioners.settings import values

_FORMS = "key, prefix, skip:N, header:NAME, json:PATH, call:module:function or a callable"


def parse_field(setting: str, value: object, separator: bytes = b":") -> Field:
    if callable(value):
        return Field(f"call:{getattr(value, '__qualname__', type(value).__qualname__)}", call=value)
    if not isinstance(value, str):
        raise ConfigError(f"{setting} must be {_FORMS}, not {values.quote(value)}")
    kind, colon, argument = _parts(value)
    name = kind + colon + argument
    if name == "key":
        return Field(name)
    if name == "prefix":
        return Field(name, before=separator)
    if kind == "skip":
        skipped = values.integer(f"{setting}: the N of skip:N", argument, least=0)
        return Field(f"skip:{skipped}", skip=skipped)
    if kind == "header" and argument:
        return Field(name, header=argument)
    if kind == "json" and argument:
        path = _JsonPath.parse(setting, argument)
        return Field(f"json:{path.text}", call=path)
    if kind == "call" and argument:
        function = values.imported(setting, argument)
        if not callable(function):
            raise ConfigError(f"{setting}: {values.quote(argument)} is not callable")
        return Field(name, call=function)
    raise ConfigError(f"{setting} must be {_FORMS}, not {values.quote(value)}")


def names_code(value: object) -> bool:
    """Whether a field with this value would run a user's code. It imports nothing."""
    return callable(value) or (isinstance(value, str) and _parts(value)[:2] == ("call", ":"))


def _parts(text: str) -> tuple[str, str, str]:
    kind, colon, argument = text.partition(":")
    return kind.strip().lower(), colon, argument.strip()


# Numbers stay as they were written, so that no language's float formatting decides a partition.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


@dataclass(frozen=True)
class _JsonPath:
    steps: tuple[str, ...]

    @classmethod
    def parse(cls, setting: str, path: str) -> "_JsonPath":
        steps = tuple(step.strip() for step in path.removeprefix("$.").split("."))
        if not all(steps):
            raise ConfigError(f"{setting}: {values.quote(path)} is not a dotted path, such as customer.id")
        return cls(steps)

    @property
    def text(self) -> str:
        # A member that is named "$" must not be read back as the root.
        return ("$." if self.steps[0] == "$" else "") + ".".join(self.steps)

    def __call__(self, key: bytes | None, value: bytes | None, headers: object) -> str | None:
        if value is None:
            return None
        try:
            node = _DECODER.decode(value.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{self} is routed by, but the record's value is not JSON: {error}") from None
        for step in self.steps:
            if isinstance(node, list) and step.isdecimal() and int(step) < len(node):
                node = node[int(step)]
            else:
                node = node.get(step) if isinstance(node, dict) else None
        if isinstance(node, dict | list):
            raise ValueError(f"{self} holds an object or array. Route by a string or number within it")
        return json.dumps(node) if isinstance(node, bool) else node

    def __str__(self) -> str:
        return f"the field json:{self.text}"
