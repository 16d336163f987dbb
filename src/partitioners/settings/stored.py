"""The JSON form of settings and a count. Its writer must not be able to make its reader run code."""

import json
import math
from collections.abc import Mapping
from typing import Any

from partitioners.errors import ConfigError
from partitioners.settings import keyless, values
from partitioners.settings.fields import names_code

VERSION = 1
LONGEST = 4_000_000
_DEEPEST = 16
_MEMBERS = {"version", "partitions", "settings"}
_NOT_PLACEMENT = {f"partitioner.{name}" for name in ("topics", "max.block.ms", *keyless.NAMES)}


def write(settings: Mapping[str, Any], partitions: int) -> str:
    _check_settings(settings)
    form = {"version": VERSION, "partitions": partitions, "settings": settings}
    text = json.dumps(form, separators=(",", ":"))
    _check_length(text)
    return text


def read(text: str | bytes) -> tuple[dict[str, Any], int]:
    if not isinstance(text, str | bytes):
        raise ConfigError(f"a stored placement is JSON text, not {values.quote(text)}")
    _check_length(text)
    try:
        form = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"the stored placement is not valid JSON: {error}") from None
    if not isinstance(form, dict) or type(form.get("version")) is not int:
        raise ConfigError("the stored placement must be a JSON object with a whole number as its 'version'")
    if form["version"] != VERSION:
        raise ConfigError(
            f"the stored placement has version {values.quote(form['version'])}, and this release reads only "
            f"version {VERSION}. Upgrade kafka-partitioners"
        )
    if form.keys() != _MEMBERS or type(form["partitions"]) is not int or type(form["settings"]) is not dict:
        raise ConfigError(
            "the stored placement must have a 'version', a whole number of 'partitions', an object of "
            "'settings', and nothing else"
        )
    _check_settings(form["settings"])
    return form["settings"], form["partitions"]


def is_data(value: object, depth: int = _DEEPEST) -> bool:
    """Whether JSON gives a value back exactly as it is."""
    if type(value) is list:
        return depth > 0 and all(is_data(item, depth - 1) for item in value)
    if type(value) is dict:
        return all(type(name) is str for name in value) and is_data(list(value.values()), depth)
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (str, int, bool)


def _check_settings(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        # One spelling only, or "Partitioner" would pass the checks below and still count.
        if name != name.strip().lower() or name.partition(".")[0] != "partitioner" or name in _NOT_PLACEMENT:
            raise ConfigError(f"{values.quote(name)} is not a setting of a stored placement")
        if name == "partitioner" and (not isinstance(value, str) or ":" in value):
            raise ConfigError(
                f"a stored placement is data, so its partitioner cannot be {values.quote(value)}. Name a "
                "built-in strategy, or install yours as an entry point of the group 'partitioners'"
            )
        if names_code(value):
            raise ConfigError(
                f"a stored placement is data, so {values.quote(name)} cannot be a callable or call:... "
                "Use another field, or install your rule as an entry point of the group 'partitioners'"
            )
        if not is_data(value):
            raise ConfigError(
                f"a stored placement cannot hold {values.quote(value)} as {values.quote(name)}. "
                "Give it as text, a finite number, or lists and dicts of those"
            )


def _check_length(text: str | bytes) -> None:
    if len(text) > LONGEST:
        raise ConfigError(f"a stored placement has at most {LONGEST:,} characters, not {len(text):,}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object has a name twice")
    return found
