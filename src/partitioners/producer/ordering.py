"""The librdkafka settings that stop a retry from reordering a partition."""

from collections.abc import Mapping
from typing import Any

from partitioners.errors import ConfigError
from partitioners.settings.client import is_true, number, word

_ACKS = ("acks", "request.required.acks")
_RETRIES = ("retries", "message.send.max.retries")
_IN_FLIGHT = ("max.in.flight", "max.in.flight.requests.per.connection")
_MOST_IN_FLIGHT = 5


def keep_order(config: Mapping[str, Any], *, ordered: bool) -> dict[str, Any]:
    """Return `config` with idempotence on, unless the user gave up order by a setting or a strategy."""
    result = dict(config)
    wanted = is_true("enable.idempotence", result.pop("enable.idempotence", None))
    conflicts = against_idempotence(config)
    if conflicts and (wanted or (wanted is None and (ordered or config.get("transactional.id")))):
        raise ConfigError(
            f"{' and '.join(conflicts)} cannot be used with idempotence, and without it a retry can reorder "
            "a key's records. Remove that, or set enable.idempotence=false to give up order under retries"
        )
    result["enable.idempotence"] = not conflicts if wanted is None else wanted
    if not result["enable.idempotence"] and not any(name in config for name in _IN_FLIGHT):
        result["max.in.flight"] = 1
    return result


def with_idempotence(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return `config` with idempotence on, and without the settings that rule it out."""
    kept = {name: value for name, value in config.items() if not _rules_out_idempotence(name, value)}
    return kept | {"enable.idempotence": True}


def against_idempotence(config: Mapping[str, Any]) -> list[str]:
    """Return the settings that librdkafka refuses beside idempotence."""
    return [f"{name}={value}" for name, value in config.items() if _rules_out_idempotence(name, value)]


def _rules_out_idempotence(name: str, value: object) -> bool:
    name = str(name).removeprefix("topic.")
    if name in _ACKS:
        return number(value) not in (None, -1)
    if name in _RETRIES:
        return number(value) == 0
    if name in _IN_FLIGHT:
        return (number(value) or 0) > _MOST_IN_FLIGHT
    if name == "queue.buffering.backpressure.threshold":
        return (number(value) or 0) > 1
    return name == "queuing.strategy" and word(value) == "lifo"
