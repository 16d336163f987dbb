"""Finds the copy of librdkafka that confluent-kafka has loaded. Each wheel gives its file another name."""

import ctypes
import functools
import os
import sys
from collections.abc import Iterable

from confluent_kafka import cimpl


@functools.cache
def library() -> ctypes.CDLL:
    if sys.platform != "win32":  # on Linux and macOS, a handle also finds the symbols of what it links to
        return ctypes.CDLL(cimpl.__file__)
    from pathlib import Path  # which is slow to import

    # Windows gives back a DLL that is loaded already, by its path or, outside a wheel, by its bare name.
    bundled = Path(cimpl.__file__).parent.parent.glob("confluent_kafka*/librdkafka*.dll")
    return ctypes.CDLL(str(next((path for path in bundled if "cpp" not in path.name), "librdkafka.dll")))


def as_plugin(loaded_file: str) -> str:
    """librdkafka opens a plug-in with LoadLibraryA, which misreads UTF-8 but knows a loaded DLL by name."""
    is_misread = sys.platform == "win32" and not loaded_file.isascii()
    return os.path.basename(loaded_file) if is_misread else loaded_file


def addresses(functions: Iterable[str]) -> list[int | None]:
    try:
        return [ctypes.cast(library()[name], ctypes.c_void_p).value for name in functions]
    except AttributeError as error:
        raise ImportError(
            f"confluent-kafka's librdkafka does not export its C API ({error}). "
            "Install its wheel, or build it against the shared library"
        ) from error
