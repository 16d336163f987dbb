"""A Faust app whose producers are idempotent, and whose records and look-ups follow our settings."""

from collections.abc import Mapping
from typing import Any

from partitioners._native.rules.hooks import KeyHook
from partitioners.adapters.epochs import recover_from_failed_batches
from partitioners.adapters.hooks import framework_settings, key_hook, refuse_weak_acks
from partitioners.adapters.internals import require
from partitioners.errors import ConfigError
from partitioners.strategies.native import Strategy
from partitioners.strategies.settings import Spec

try:
    import faust
    from faust.transport.drivers import aiokafka as driver
except ImportError as error:
    _CURE = "pip install 'faust-streaming>=0.15.3' 'aiokafka<0.15'"
    raise ImportError(f"{__name__} needs Faust, and an aiokafka that Faust can load: {_CURE}") from error

__all__ = ["App"]

require("faust-streaming", faust.App, "_new_producer")
require("faust-streaming", driver.Producer, "_settings_extra", "_new_producer", "create_threaded_producer")
require("faust-streaming", driver.ThreadedProducer, "_new_producer")


class App(faust.App):  # type: ignore[misc]
    """Takes Faust's arguments, and `partitioner`: a name or our settings. Without it, keys stay as Faust's.

    >>> app = App("billing", broker="kafka://localhost:9092", partitioner="consistent_random")
    """

    def __init__(
        self, id: str, *, partitioner: Spec | None = None, enable_idempotence: bool = True, **options: Any
    ) -> None:
        self._hook = None if partitioner is None else _hook_for(partitioner)
        self._is_idempotent = enable_idempotence
        if self._hook is not None:
            options.setdefault("producer_partitioner", self._hook)
        super().__init__(id, **options)

    def _new_producer(self) -> Any:
        # Checked this late because Faust also takes its settings from objects and from the environment.
        if not isinstance(self.transport, driver.Transport):
            raise ConfigError("this App works through Faust's aiokafka driver. Use a kafka:// broker URL")
        if self._hook is not None and self.conf.producer_partitioner is not self._hook:
            raise ConfigError(
                "partitioner and producer_partitioner are both set. Remove producer_partitioner"
            )
        if not self._is_idempotent:
            return super()._new_producer()
        refuse_weak_acks("producer_acks", self.conf.producer_acks)
        return _IdempotentProducer(self.transport, loop=self.loop, beacon=self.beacon)


class _IdempotentProducer(driver.Producer):  # type: ignore[misc]
    """The threaded producer and the transactional ones take their settings from this one."""

    def _settings_extra(self) -> Mapping[str, Any]:
        return {**super()._settings_extra(), "enable_idempotence": True}

    def _new_producer(self, transactional_id: str | None = None) -> Any:
        return recover_from_failed_batches(super()._new_producer(transactional_id))

    def create_threaded_producer(self) -> Any:
        return _ThreadedProducer(default_producer=self, app=self.app)


class _ThreadedProducer(driver.ThreadedProducer):  # type: ignore[misc]
    def _new_producer(self, transactional_id: str | None = None) -> Any:
        return recover_from_failed_batches(super()._new_producer(transactional_id))


def _hook_for(spec: Spec) -> "KeyHook[Strategy]":
    settings = framework_settings("Faust", spec)
    if len(settings.choices) > 1:
        raise ConfigError(
            "partitioner.topics cannot work with Faust, whose tables need a key on the same partition of a "
            "source and its changelog. Use one strategy, and pass send() a partition for any other topic"
        )
    hook = key_hook("Faust", settings)
    if hook.partitioner.order == "none":
        raise ConfigError(
            "Faust finds a key's table and worker by its partition, and this partitioner may send a key to "
            "any. Use one that keeps order, such as java"
        )
    return hook
