"""Runs `key.deserializer` and `value.deserializer`, and says whose fault it is when one fails."""

import asyncio
import contextvars
import inspect
import math
import time
import traceback
from collections.abc import Awaitable, Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeAlias

from confluent_kafka import Message
from confluent_kafka.serialization import MessageField, SerializationContext

from partitioners.consumer.attempts import is_async
from partitioners.consumer.errors import Reject, RetryAfter, StoreUnavailable, UnfitHandler
from partitioners.errors import ConfigError
from partitioners.settings import values

Deserializer: TypeAlias = Callable[[bytes | None, SerializationContext], Any]

_FIELDS = {"key": (Message.key, Message.set_key), "value": (Message.value, Message.set_value)}
_NEEDS_ASYNC = "{}.deserializer is async, so the handler must be an async def"
# Seconds. A call that is not quick may have waited for something, and one that is slow surely did.
_QUICK, _SLOW, _BANISHMENT = 0.002, 0.1, 60.0
_MOST_KINDS, _THREADS = 1000, 8
#: Confluent's framing: a zero, and the schema's id.
_FRAME = 5


class RegistryUnavailable(StoreUnavailable):
    """A deserializer could not use its Schema Registry. The record is tried again for as long as it takes."""


class Decoder:
    def __init__(self, deserializers: dict[str, Deserializer]) -> None:
        self._steps = [(field, each, *_FIELDS[field]) for field, each in deserializers.items()]
        #: The kinds of bytes whose last decoding was quick, as it is once their schema is cached.
        self._quick: set[Hashable] = set()
        self._banished_until = -math.inf
        self._threads = ThreadPoolExecutor(_THREADS, "partitioners-decode")

    @classmethod
    def take_from(cls, config: dict[str, Any], *, may_await: bool) -> Self | None:
        """Remove the deserializers' settings, which librdkafka would refuse."""
        found = {}
        for field in _FIELDS:
            name = f"{field}.deserializer"
            if f"{name}.builder" in config:
                raise ConfigError(f"{name}.builder is not supported. Build it, and give it as {name}")
            if name in config:
                found[field] = _checked(name, config.pop(name))
                if is_async(found[field]) and not may_await:
                    raise ConfigError(_NEEDS_ASYNC.format(field))
        return cls(found) if found else None

    def decode(self, message: Message) -> None:
        for field, deserializer, read, write in self._steps:
            try:
                decoded = deserializer(read(message), _context(message, field))
            except (Reject, RetryAfter):
                raise
            except Exception as error:
                raise _verdict(field, read(message), error) from error
            if inspect.iscoroutine(decoded):  # confluent-kafka's are not `async def`, so only now is it known
                decoded.close()
                raise UnfitHandler(_NEEDS_ASYNC.format(field))
            write(message, decoded)

    def before(self, handler: Callable[..., Awaitable[object]]) -> Callable[..., Awaitable[None]]:
        """Return an `async` handler that decodes its message, or its batch, and awaits this one."""

        async def decoding(given: Message | list[Message], *more: object) -> None:
            for message in given if isinstance(given, list) else [given]:
                await self._decode_async(message)
            await handler(given, *more)

        return decoding

    async def _decode_async(self, message: Message) -> None:
        for field, deserializer, read, write in self._steps:
            try:
                decoded = await self._call(deserializer, read(message), _context(message, field))
                if inspect.iscoroutine(decoded):
                    decoded = await decoded
            except (Reject, RetryAfter):
                raise
            except Exception as error:
                raise _verdict(field, read(message), error) from error
            write(message, decoded)

    async def _call(self, deserializer: Deserializer, data: bytes | None, context: Any) -> Any:
        """A hop to a thread costs more than most decoding, so it is made only where a look-up may block."""
        kind, took = _kind(data, context), math.inf

        def timed() -> Any:
            nonlocal took
            started = time.monotonic()
            try:
                return deserializer(data, context)
            except StopIteration as error:  # which no future can hold
                raise RuntimeError("the deserializer raised StopIteration") from error
            finally:
                took = time.monotonic() - started

        is_inline = kind in self._quick and time.monotonic() > self._banished_until
        self._quick.discard(kind)
        try:
            if is_inline:
                decoded = timed()
            else:
                run = contextvars.copy_context().run
                decoded = await asyncio.get_running_loop().run_in_executor(self._threads, run, timed)
        finally:
            if is_inline and took > _SLOW:
                self._banished_until = time.monotonic() + _BANISHMENT
        if took < _QUICK:
            if len(self._quick) >= _MOST_KINDS:
                self._quick.clear()
            self._quick.add(kind)
        return decoded


def _checked(name: str, given: Any) -> Deserializer:
    """One that cannot even be called would have every record rejected."""
    if isinstance(given, type):
        raise ConfigError(f"{name} must be an instance, as in {given.__name__}(), not the class")
    try:
        inspect.signature(given).bind(b"", None)
    except ValueError:  # it does not tell its signature
        pass
    except TypeError:
        raise ConfigError(
            f"{name} must be callable with (data, context), as StringDeserializer() and "
            f"`lambda data, _: json.loads(data)` are. {values.quote(given)} does not take those two"
        ) from None
    deserializer: Deserializer = given
    return deserializer


def _context(message: Message, field: str) -> Any:
    return SerializationContext(message.topic() or "", MessageField(field), message.headers())


def _kind(data: bytes | None, context: Any) -> Hashable:
    """What a registry's client would cache by. A null needs no look-up, and so is a kind apart."""
    frame = data[:_FRAME] if data and data[0] == 0 else bool(data)
    ids = tuple(value for name, value in context.headers or () if name.endswith("_schema_id"))
    return context.topic, context.field, frame, ids


def _verdict(field: str, data: bytes | None, error: Exception) -> Exception:
    said = f"{type(error).__name__}: {error}"
    # A schema's id is a positive int32. A registry may answer for any other as it does for a wrong URL.
    is_no_id = data is not None and b"\0\x80" <= data[:2] <= b"\0\xff" and hasattr(error, "http_status_code")
    if not is_no_id and any(map(_is_about_a_service, _chain(error))):
        return RegistryUnavailable(f"{field}.deserializer cannot use its registry: {said}")
    if isinstance(error, NameError | ImportError):  # which no bytes cause
        return RuntimeError(f"{field}.deserializer is broken: {said}")
    return Reject(f"the {field} cannot be decoded: {said}")


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _is_about_a_service(error: BaseException) -> bool:
    """By its traits, since the registry's client is an extra that may not be installed."""
    if hasattr(error, "http_status_code"):
        # The registry's own "no such schema" has five digits. A plain 404 comes from a wrong URL.
        code = getattr(error, "error_code", None)
        return not (isinstance(code, int) and code // 100 == 404)
    if isinstance(error, OSError):  # gzip and bz2 raise one with no number for bad bytes
        return error.errno is not None or isinstance(error, ConnectionError | TimeoutError)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(module.endswith(".schema_registry_client") for module in modules)
