"""Takes our settings out of a client's mapping."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from partitioners.errors import ConfigError
from partitioners.settings import values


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
    source = ours.pop("partitioner", None)
    return source, {name.removeprefix("partitioner."): value for name, value in ours.items()}, others


def topic_entries(topics: object) -> Iterable[tuple[str, Any]]:
    if isinstance(topics, str):
        try:
            topics = json.loads(topics.strip() or "{}", object_pairs_hook=_without_repeats)
        except (json.JSONDecodeError, RecursionError) as error:
            raise ConfigError(
                f'partitioner.topics is not JSON ({error}). Write it as {{"audit": "single"}}'
            ) from None
    if not isinstance(topics, Mapping):
        raise ConfigError("partitioner.topics must map each topic to its settings, or to a strategy's name")
    for topic in topics:
        if not isinstance(topic, str) or not re.fullmatch(r"\s*[\w./:-]+\s*", topic):
            raise ConfigError(
                f"partitioner.topics: {values.quote(topic)} is not a topic's name. "
                "Name each topic in full, as text"
            )
    return _without_repeats((topic.strip(), spec) for topic, spec in topics.items()).items()


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ConfigError(f"partitioner.topics: {values.quote(name)} is given twice")
        found[name] = value
    return found
