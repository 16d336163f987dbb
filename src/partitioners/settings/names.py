"""Takes our settings out of a client's mapping."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from partitioners.errors import ConfigError
from partitioners.settings import values

_JAVA_CLASS = "partitioners.SettingsPartitioner"
_ESCAPE = r"\\[.dw_-]"
_CLASS = rf"\[\^?-?(?:[A-Za-z0-9]-[A-Za-z0-9]|[A-Za-z0-9_.]|{_ESCAPE})+-?\]"
_REPEAT = r"[*+?]|\{[0-9]{1,3}(?:,[0-9]{0,3})?\}"
_PORTABLE_PATTERN = re.compile(
    rf"\^(?:(?:[A-Za-z0-9_./:-]|{_ESCAPE}|{_CLASS}|\))(?:{_REPEAT})?|\((?:\?[:!])?|[|$^])*+"
)


def split(spec: object) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """Return the `partitioner` value, our other settings by their short names, and everything else."""
    if not isinstance(spec, Mapping):
        return spec, {}, {}
    ours: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for given, value in spec.items():
        name = str(given).strip().lower()
        if name.partition(".")[0] != "partitioner":
            if name == "partitioner_cb" and value is not None:
                raise ConfigError(
                    "'partitioner_cb' is not a setting. Give your function as partitioner=fn: "
                    "it is called as fn(key, partitions), and returns a partition"
                )
            if re.match(r"partitioners\.|partitioner[_-](?!class|cb)", name):
                meant = re.sub(r"[_-]", ".", name).partition(".")[2]
                raise ConfigError(
                    f"{values.quote(given)} is not a setting. Did you mean 'partitioner.{meant}'?"
                )
            others[given] = value
        elif name in ours:
            raise ConfigError(f"{values.quote(name)} is given twice, in different letter case or spacing")
        elif value is not None:
            ours[name] = value
    if str(ours.get("partitioner.class")).strip() == _JAVA_CLASS:  # so that one file serves both languages
        del ours["partitioner.class"]
    source = ours.pop("partitioner", None)
    return source, {name.removeprefix("partitioner."): value for name, value in ours.items()}, others


def topic_entries(topics: object) -> Iterable[tuple[str, Any]]:
    if isinstance(topics, str):
        try:
            topics = json.loads(topics.strip() or "{}", object_pairs_hook=_without_repeats)
        except ConfigError:
            raise
        except (ValueError, RecursionError) as error:
            raise ConfigError(
                f'partitioner.topics is not JSON ({error}). Write it as {{"audit": "single"}}'
            ) from None
    if not isinstance(topics, Mapping):
        raise ConfigError("partitioner.topics must map each topic to its settings, or to a strategy's name")
    for topic in topics:
        if not isinstance(topic, str) or not re.fullmatch(r"\s*([\w./:-]+\s*|\^.*)", topic, re.DOTALL):
            raise ConfigError(
                f"partitioner.topics: {values.quote(topic)} is not a topic's name. "
                "Name each topic in full, as text, or begin a regular expression with ^"
            )
    return _without_repeats((topic.strip(), spec) for topic, spec in topics.items()).items()


def topic_pattern(text: str) -> re.Pattern[str]:
    """Compile a name that begins with ^. It is held to the syntax that Python and Java read alike."""
    portable = _PORTABLE_PATTERN.match(text)
    if rest := text[portable.end() if portable else 0 :]:
        raise ConfigError(
            f"a pattern cannot have {values.quote(rest)} there. It may use the characters of a topic's name, "
            r". \. \d \w [a-z] [^a-z] ( ) (?: ) (?! ) | $ and the repeats * + ? {n} {n,} {n,m}"
        )
    try:
        return re.compile(text, re.ASCII)
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        raise ConfigError(f"it is not a regular expression: {error}") from None


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ConfigError(f"partitioner.topics: {values.quote(name)} is given twice")
        found[name] = value
    return found
