"""Reads the settings that name a field of a record."""

from collections.abc import Callable
from typing import Any

from partitioners._native.rules.fields import Field
from partitioners._native.rules.json_fields import JsonScanner
from partitioners._native.rules.object_fields import Called, KeyPart, Member
from partitioners.errors import ConfigError
from partitioners.settings import values
from partitioners.settings.paths import JsonField, Path

_FORMS = "key, prefix, skip:N, header:NAME, json:PATH, call:module:function or a callable"


def parse_field(
    setting: str, value: object, separator: bytes = b":", *, of_objects: bool = False, unframes: bool = True
) -> Field:
    if callable(value):
        return _called(f"call:{getattr(value, '__qualname__', type(value).__qualname__)}", value, of_objects)
    kind, colon, argument = _parts(value) if isinstance(value, str) else ("", "", "")
    name = kind + colon + argument
    if name in ("key", "prefix") or kind == "skip":
        cut = _cut(setting, kind, argument, separator)
        return Field(cut.name, carried=KeyPart(setting, cut, separator)) if of_objects else cut
    if kind == "header" and argument:
        return Field(name, header=argument)
    if argument and (kind == "json" or (of_objects and kind in ("key", "value"))):
        path = Path.parse(setting, argument)
        name = f"{'key' if kind == 'key' else 'json'}:{path.text}"
        if of_objects:
            member = Member(name, path.steps, JsonScanner(JsonField(name, path)).find, of_key=kind == "key")
            return Field(name, carried=member)
        return Field(name, json=JsonScanner(JsonField(name, path, unframes)))
    if kind == "call" and argument:
        function = values.imported(setting, argument)
        if not callable(function):
            raise ConfigError(f"{setting}: {values.quote(argument)} is not callable")
        return _called(name, function, of_objects)
    problem = f"{setting} must be {'key:PATH, value:PATH, ' * of_objects}{_FORMS}, not {values.quote(value)}"
    if kind in ("key", "value") and argument and setting.startswith("partitioner."):
        problem += ". That form needs partitioner.read=objects"
    raise ConfigError(problem)


def reads_objects(given: object) -> bool:
    """Read `partitioner.read`."""
    word = given.strip().lower() if isinstance(given, str) else None
    if word not in ("bytes", "objects"):
        raise ConfigError(f"partitioner.read must be 'bytes' or 'objects', not {values.quote(given)}")
    return word == "objects"


def names_code(value: object) -> bool:
    """Whether a field with this value would run a user's code. It imports nothing."""
    return callable(value) or (isinstance(value, str) and _parts(value)[:2] == ("call", ":"))


def _parts(text: str) -> tuple[str, str, str]:
    kind, colon, argument = text.partition(":")
    return kind.strip().lower(), colon, argument.strip()


def _cut(setting: str, kind: str, argument: str, separator: bytes) -> Field:
    if kind == "skip":
        skipped = values.integer(f"{setting}: the N of skip:N", argument, least=0)
        return Field(f"skip:{skipped}", skip=skipped)
    return Field(kind, before=separator if kind == "prefix" else None)


def _called(name: str, function: Callable[..., Any], of_objects: bool) -> Field:
    return Field(name, carried=Called(name, function)) if of_objects else Field(name, call=function)
