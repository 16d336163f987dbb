"""Makes the producers that other code builds ours."""

import pickle
import threading
from collections.abc import Mapping
from typing import Any, Self

import confluent_kafka

from partitioners._native.send.substitution import substitute
from partitioners.errors import ConfigError
from partitioners.producer import grafting
from partitioners.producer.overlay import OVERLAID, Overlay
from partitioners.settings.client import word
from partitioners.strategies.settings import Spec

_lock = threading.RLock()
#: The last is in force.
_installed: list["Installation"] = []


def install(settings: Spec) -> "Installation":
    """Place by these settings in every confluent-kafka producer that any code builds from now on.

    ::

        partitioners.install({"partitioner.topics": {"orders": "java"}})

    Other topics stay where their producer would put them, unless there is a `partitioner` for all topics.
    The result has `uninstall()`, which a `with` block calls at its end.
    """
    installation = Installation(settings)
    with _lock:
        _installed.append(installation)
        _put_in_force()
    return installation


class Installation:
    """What `install` returns."""

    def __init__(self, settings: Spec) -> None:
        self._overlay = Overlay(settings)
        self._classes: dict[tuple[type, object], type] = {}
        self._heirloom = _Heirloom(_pickle(settings))

    def uninstall(self) -> None:
        """Undo `install` for the producers that are built from now on. Those that exist do not change."""
        with _lock:
            if self in _installed:
                _installed.remove(self)
                _put_in_force()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.uninstall()

    def _stand_in_for(self, kind: type) -> type:
        if grafting.is_exempt(kind):
            return kind
        case = kind, confluent_kafka.Producer  # which a tracing library may replace at any time
        if case not in self._classes:
            self._classes[case] = grafting.graft(kind, self._overlay)
        return self._classes[case]


def _put_in_force() -> None:
    import multiprocessing  # which is slow to import, and of no use to those who never install

    substitute(_installed[-1]._stand_in_for if _installed else None)
    # multiprocessing pickles this mapping for each process that it spawns, and has no public hook for that.
    inherited = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    inherited["partitioners"] = _installed[-1]._heirloom if _installed else None


class _Heirloom:
    """Installs the settings in a spawned process that unpickles it, such as one of Quix Streams' sources."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (self._pickled,)


def _pickle(settings: Spec) -> bytes:
    if isinstance(settings, Mapping):  # the rest may be callbacks and passwords
        settings = {name: value for name, value in settings.items() if word(name).startswith(OVERLAID)}
    try:
        return pickle.dumps(settings)
    except Exception:  # that matters only to a child which builds a producer
        return b""


def _inherit(pickled: bytes) -> _Heirloom:
    try:
        return install(pickle.loads(pickled))._heirloom
    except Exception:
        if _installed:  # by importing the main module again
            return _installed[-1]._heirloom
        substitute(_refuse)
        return _Heirloom(pickled)


def _refuse(kind: type) -> type:
    if grafting.is_exempt(kind):
        return kind
    raise ConfigError(
        "the settings that the parent process gave to partitioners.install could not be pickled for this "
        "one. Name your partitioner as module:Class, or call install here too"
    )
