"""Takes an asyncio producer's serializers out of its settings, and builds those that come as builders."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from confluent_kafka.error import KeySerializationError, ValueSerializationError
from confluent_kafka.serialization import MessageField, SerializationContext

from partitioners.errors import ConfigError

_KEY, _VALUE = "key.serializer", "value.serializer"


class Serializers:
    def __init__(self, config: Mapping[str, Any]) -> None:
        #: The settings that are left for the producer.
        self.config = dict(config)
        self._ready = {name: self.config.pop(name, None) for name in (_KEY, _VALUE)}
        builders = {name: self.config.pop(f"{name}.builder", None) for name in self._ready}
        self.builders = {name: builder for name, builder in builders.items() if builder is not None}
        for name in self.builders:
            if self._ready[name] is not None:
                raise ConfigError(f"{name} and {name}.builder are both set. Give only one")
        self._owned = contextlib.AsyncExitStack()

    @property
    def of_key(self) -> object:
        return self._ready[_KEY]

    async def build(self) -> None:
        """Each builder sees all the settings, and the producer gets those that every one has left."""
        whole = self.config
        for name, builder in self.builders.items():
            serializer, left = await _result(builder.build(dict(whole), name == _KEY))
            self._ready[name] = serializer
            self._owned.push_async_callback(_close, serializer)
            self.config = {each: left[each] for each in left if each in self.config}

    def offer_cluster_id(self, resolver: Callable[[], Awaitable[str]]) -> None:
        for serializer in self._ready.values():
            if hasattr(serializer, "set_async_cluster_id_resolver"):
                serializer.set_async_cluster_id_resolver(resolver)

    async def serialize(self, topic: str, key: Any, value: Any, headers: Any) -> tuple[Any, Any]:
        context = SerializationContext(topic, MessageField.KEY, headers)
        if (serializer := self._ready[_KEY]) is not None:
            try:
                key = await _result(serializer(key, context))
            except Exception as error:
                raise KeySerializationError(error) from error
        context.field = MessageField.VALUE
        if (serializer := self._ready[_VALUE]) is not None:
            try:
                value = await _result(serializer(value, context))
            except Exception as error:
                raise ValueSerializationError(error) from error
        return key, value

    async def close(self) -> None:
        """Close those that were built here. The others are the user's."""
        await self._owned.aclose()


async def _result(answer: Any) -> Any:
    return await answer if type(answer) is not bytes and inspect.isawaitable(answer) else answer


async def _close(serializer: object) -> None:
    if close := getattr(serializer, "aclose", None) or getattr(serializer, "close", None):
        await _result(close())
