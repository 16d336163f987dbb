"""The librdkafka settings that stop a retry from reordering a partition."""

import re
from collections.abc import Mapping
from typing import Any

from partitioners.errors import ConfigError
from partitioners.settings.values import quote

_ACKS = ("acks", "request.required.acks")
_RETRIES = ("retries", "message.send.max.retries")
_IN_FLIGHT = ("max.in.flight", "max.in.flight.requests.per.connection")
_MOST_IN_FLIGHT = 5
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def keep_order(config: Mapping[str, Any], *, ordered: bool) -> dict[str, Any]:
    """Return `config` with idempotence on, unless the user gave up order by a setting or a strategy."""
    result = dict(config)
    wanted = is_true("enable.idempotence", result.pop("enable.idempotence", None))
    conflicts = [f"{name}={value}" for name, value in config.items() if _rules_out_idempotence(name, value)]
    if conflicts and (wanted or (wanted is None and (ordered or config.get("transactional.id")))):
        raise ConfigError(
            f"{' and '.join(conflicts)} cannot be used with idempotence, and without it a retry can reorder "
            "a key's records. Remove that, or set enable.idempotence=false to give up order under retries"
        )
    result["enable.idempotence"] = not conflicts if wanted is None else wanted
    if not result["enable.idempotence"] and not any(name in config for name in _IN_FLIGHT):
        result["max.in.flight"] = 1
    return result


def number(value: object) -> int | None:
    """Read a number as librdkafka does, with C's `strtol`."""
    found = re.match(r"\s*([+-]?)(?:0[xX]([0-9a-fA-F]{1,15})|(0[0-7]{0,18})|([0-9]{1,18}))", str(value))
    if not found:
        return None
    sign, hexadecimal, octal, decimal = found.groups()
    return int(sign + (hexadecimal or octal or decimal), 16 if hexadecimal else 8 if octal else 10)


def is_true(setting: str, value: object) -> bool | None:
    if value is None:
        return None
    wanted = _BOOLEANS.get(str(value).strip().lower())
    if wanted is None:
        raise ConfigError(f"{setting} must be true or false, not {quote(value)}")
    return wanted


def _rules_out_idempotence(name: str, value: object) -> bool:
    name = str(name).removeprefix("topic.")
    if name in _ACKS:
        return number(value) not in (None, -1)
    if name in _RETRIES:
        return number(value) == 0
    if name in _IN_FLIGHT:
        return (number(value) or 0) > _MOST_IN_FLIGHT
    return name == "queuing.strategy" and str(value).strip().lower() == "lifo"
