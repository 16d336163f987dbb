"""Lets a package import each of its names when it is first used.

A package whose modules other packages import needs this. If it imported them itself, a thread that began at
the package and one that began at a module would wait for each other, and Python would hand one of them a
half-built module.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any


def exports(
    package: str, homes: Mapping[str, Iterable[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the package's `__getattr__` and `__dir__`. `homes` maps modules to the names taken from them.

    The package's own modules are found too.
    """
    present = vars(sys.modules[package])
    home_of = {name: home for home, names in homes.items() for name in names}

    def find(name: str) -> Any:
        if name in home_of:
            present[name] = getattr(importlib.import_module(home_of[name], package), name)
            return present[name]
        if name.isidentifier() and name[0] != "_" and importlib.util.find_spec(f"{package}.{name}"):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: sorted({*present, *home_of, *present.get("__all__", ())})


def module(name: str) -> Any:
    """Return a module whose code runs when it is first used. Only one thread may be the first."""
    if name not in sys.modules:
        spec = importlib.util.find_spec(name)
        assert spec is not None
        assert spec.loader is not None
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
