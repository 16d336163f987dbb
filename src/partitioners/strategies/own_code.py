"""Calls a user's own function with the parts of a record that it asks for."""

import inspect
from collections.abc import Callable
from typing import Any

from partitioners._native.rules.custom import CustomRule


def key_rule(function: Callable[..., object], name: str) -> CustomRule:
    wants_value, wants_headers = parts_wanted(function)
    return CustomRule(function, name, wants_value=wants_value, wants_headers=wants_headers)


def parts_wanted(function: Callable[..., object]) -> tuple[bool, bool]:
    """Say whether it takes the value, and whether the headers."""
    both = accepts(function, b"", 1, value=None, headers=None)
    return both or accepts(function, b"", 1, value=None), both or accepts(function, b"", 1, headers=None)


def name_of(source: Any) -> str:
    return str(getattr(source, "__qualname__", type(source).__qualname__))


def accepts(function: Callable[..., object], *args: object, unknown: bool = False, **kwargs: object) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:  # a native function that shows no signature
        return unknown
    return True
