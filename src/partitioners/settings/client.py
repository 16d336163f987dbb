"""Reads librdkafka's own settings, as librdkafka does."""

import re
from collections.abc import Mapping
from typing import Any

from partitioners.errors import ConfigError
from partitioners.settings.values import quote

_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_LINGER, _DEFAULT_LINGER_MS = ("linger.ms", "queue.buffering.max.ms"), 5.0
# The rest would repeat the user's callbacks, fence their transactions or start another embedded cluster.
_CONNECTION = (
    *("security.", "sasl.", "ssl.", "ssl_", "https.", "enable.ssl.", "enable.sasl.", "oauth"),
    *("socket.", "broker.", "api.version.", "client.", "plugin.", "connections.", "reconnect."),
    *("bootstrap.servers", "metadata.broker.list", "metadata.recovery.", "enable.metrics.push"),
)
_PRODUCING = (
    *(
        "acks",
        "request.required.acks",
        "request.timeout.ms",
        "message.timeout.ms",
        "delivery.",
        "on_delivery",
    ),
    *("enable.idempotence", "enable.gapless.guarantee", "retries", "message.send.max.retries", "transaction"),
    *("compression.", "linger.ms", "batch.", "queue.buffering.", "queuing.strategy", "sticky."),
)


def producer_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that only a producer uses."""
    return {name: value for name, value in config.items() if str(name).startswith(_PRODUCING)}


def connection_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a second client needs to reach the same cluster."""
    return {name: value for name, value in config.items() if str(name).startswith(_CONNECTION)}


def servers(config: Mapping[str, Any]) -> str:
    return str(config.get("bootstrap.servers") or config.get("metadata.broker.list") or "")


def number(value: object) -> int | None:
    """Read a number as C's `strtol` does."""
    found = re.match(r"\s*([+-]?)(?:0[xX]([0-9a-fA-F]{1,15})|(0[0-7]{0,18})|([0-9]{1,18}))", str(value))
    if not found:
        return None
    sign, hexadecimal, octal, decimal = found.groups()
    return int(sign + (hexadecimal or octal or decimal), 16 if hexadecimal else 8 if octal else 10)


def number_in(config: Mapping[str, Any], name: str, default: int) -> int:
    given = number(config.get(name))
    return default if given is None else given


def rack(config: Mapping[str, Any]) -> str:
    given = config.get("client.rack")
    return "" if given is None else str(given)


def linger_ms(config: Mapping[str, Any]) -> float:
    """Of a setting and its alias the later one counts. librdkafka has checked the value."""
    given = [value for name, value in config.items() if name in _LINGER and value is not None]
    found = re.match(r"\s*\+?((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)", str(given[-1])) if given else None
    return float(found[1]) if found else _DEFAULT_LINGER_MS


def is_true(setting: str, value: object) -> bool | None:
    if value is None:
        return None
    wanted = _BOOLEANS.get(word(value))
    if wanted is None:
        raise ConfigError(f"{setting} must be true or false, not {quote(value)}")
    return wanted


def word(value: object) -> str:
    return str(value).strip().lower()
