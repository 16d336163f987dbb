"""The public face of the ordered consumer."""

import asyncio
import contextlib
import contextvars
import inspect
import re
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from confluent_kafka import Message, TopicPartition

from partitioners.consumer import park_checks
from partitioners.consumer.attempts import is_async
from partitioners.consumer.decoding import Decoder
from partitioners.consumer.options import OWN_DEAD_LETTERS, Options, checked_config, positive, seconds
from partitioners.consumer.session import Session
from partitioners.consumer.stores import Store
from partitioners.errors import ConfigError
from partitioners.records import FieldFunction
from partitioners.settings import values
from partitioners.settings.client import number
from partitioners.settings.fields import parse_field
from partitioners.settings.names import split

Hook = Callable[["OrderedConsumer", list[TopicPartition]], object]
_MOST_THREADS, _MOST_TASKS = 10_000, 1_000_000
_DEFAULT_RETRIES = 5
_DEFAULT_MAX_POLL_MS = 300_000


class OrderedConsumer:
    """Runs `handler(message)` for each record: one key's records in order, and other keys beside them.

    ::

        consumer = OrderedConsumer(config, ["orders"], handler, workers=32)
        consumer.run()

    A commit never passes an unfinished record. docs/consumer.md describes each option.
    """

    def __init__(
        self,
        config: Mapping[str, Any],
        topics: Iterable[str],
        handler: Callable[..., Any],
        *,
        workers: int = 8,
        order: str | FieldFunction = "key",
        batch_size: int | None = None,
        batch_wait: float = 0,
        delivery: str = "at_least_once",
        retries: int | None = None,
        backoff: float = 0.1,
        max_backoff: float = 30,
        handler_timeout: float | None = None,
        max_rate: float | None = None,
        dead_letter: str | None = None,
        park: str | None = None,
        park_retry: float = 60,
        store: Store | None = None,
        dedupe: str | FieldFunction | None = None,
        max_buffered_records: int = 20_000,
        max_buffered_bytes: int = 64 << 20,
        commit_interval: float = 1,
        drain_timeout: float = 20,
        settling_time: float = 900,
        grown_from: Mapping[str, int] | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
        on_assign: Hook | None = None,
        on_revoke: Hook | None = None,
        on_error: Callable[[BaseException, Message | None], object] | None = None,
    ) -> None:
        _, own, others = split(config)
        checked, separator = checked_config(others), values.separator(own.get("separator", ":"))
        listed = [topics] if isinstance(topics, str) else list(topics)
        if not listed or not all(isinstance(topic, str) and topic for topic in listed):
            raise ConfigError("topics must be a list of names")
        if not callable(handler):
            raise ConfigError("the handler must be a function or an async def")
        awaits = is_async(handler)
        decoder = Decoder.take_from(checked, may_await=awaits)
        level = str(delivery).strip().lower()
        if level not in ("at_least_once", "at_most_once"):
            raise ConfigError(f"delivery must be at_least_once or at_most_once, not {values.quote(delivery)}")
        commits_first = level == "at_most_once"
        if retries is None:
            retries = 0 if commits_first else _DEFAULT_RETRIES
        retries = values.integer("retries", retries, least=0)
        if commits_first and (retries or store):
            raise ConfigError(
                "at_most_once runs a record once and keeps no mark, so it takes no retries or store"
            )
        if dedupe is not None and store is None:
            raise ConfigError("dedupe needs a store to remember ids in: pass store=SqlStore(engine)")
        if store is not None:
            if not hasattr(store, "claim"):  # not quoted, since a URL may hold a password
                raise ConfigError("store must be SqlStore(engine or URL), or KafkaStore(config)")
            store.check(is_async=awaits, dedupes=dedupe is not None)
        _check_arguments(handler, has_store=store is not None)
        if batch_wait and batch_size is None:
            raise ConfigError("batch_wait is how long a batch may wait to fill, so it needs batch_size")
        max_poll = (number(checked.get("max.poll.interval.ms")) or _DEFAULT_MAX_POLL_MS) / 1000
        by_partition = isinstance(order, str) and order.strip().lower() == "partition"
        self._options = Options(
            config=checked,
            topics=listed,
            handler=decoder.before(handler) if decoder and awaits else handler,
            workers=values.integer(
                "workers", workers, least=1, most=_MOST_TASKS if awaits else _MOST_THREADS
            ),
            order=None if by_partition else parse_field("order, unless it is 'partition',", order, separator),
            batch_size=None if batch_size is None else values.integer("batch_size", batch_size, least=1),
            commits_first=commits_first,
            batch_wait=seconds("batch_wait", batch_wait),
            is_async=awaits,
            decode=decoder.decode if decoder and not awaits else None,
            retries=retries,
            backoff=seconds("backoff", backoff),
            max_backoff=seconds("max_backoff", max_backoff),
            handler_timeout=positive("handler_timeout", handler_timeout),
            max_rate=positive("max_rate", max_rate),
            dead_letter=dead_letter,
            park=park,
            park_retry=seconds("park_retry", park_retry),
            store=store,
            dedupe=None if dedupe is None else parse_field("dedupe", dedupe, separator),
            max_records=values.integer("max_buffered_records", max_buffered_records, least=1),
            max_bytes=values.integer("max_buffered_bytes", max_buffered_bytes, least=1, most=2**50),
            commit_interval=seconds("commit_interval", commit_interval),
            # A longer wait would get us thrown out of the group, and the commit refused.
            drain_timeout=min(seconds("drain_timeout", drain_timeout), max_poll / 2),
            max_poll=max_poll,
            settling_time=seconds("settling_time", settling_time),
            grown_from={
                t: values.integer("grown_from", n, least=1) for t, n in dict(grown_from or {}).items()
            },
            loop=loop,
            on_assign=on_assign and (lambda partitions: on_assign(self, partitions)),
            on_revoke=on_revoke and (lambda partitions: on_revoke(self, partitions)),
            on_error=on_error,
        )
        park_checks.check(self._options)
        #: The run that `stop` is for: the one under way, or else the next. Then the one that `stats` is of.
        self._session = self._latest = Session(self._options)
        self._running = threading.Lock()

    def run(self, *, until_end: bool = False) -> None:
        """Consume until `stop()`, SIGTERM or Ctrl-C, or with `until_end` to the topics' current end.

        Raises the handler's exception if a record runs out of retries and there is no `dead_letter` topic.
        """
        session = self._begin(until_end)
        try:
            with self._stopped_by_signals():
                session.run(until_end, self._options.loop)
        finally:
            self._end()

    async def serve(self, *, until_end: bool = False) -> None:
        """As `run`, with `async` handlers as tasks of the caller's loop. It hooks no signals.

        Cancelled, it waits for running handlers, commits and re-raises. A second cancellation skips the wait.
        """
        loop = asyncio.get_running_loop()
        if self._options.loop not in (None, loop):
            raise ConfigError("serve() runs handlers on the loop that awaits it, so leave out loop=")
        session = self._begin(until_end)
        ended: asyncio.Future[BaseException | None] = loop.create_future()

        def run() -> None:
            failure = None
            try:
                session.run(until_end, loop)
            except BaseException as error:
                failure = error
            self._end()
            with contextlib.suppress(RuntimeError):  # the loop has been closed
                loop.call_soon_threadsafe(ended.set_result, failure)

        # Not in the loop's executor, where it would take a thread from others for good.
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(run,), name="partitioners-poll", daemon=True).start()
        cancellation = None
        while not ended.done():
            try:
                await asyncio.shield(ended)
            except asyncio.CancelledError as error:
                session.stopping.ask(at_once=cancellation is not None)
                cancellation = error
        if (raised := ended.result() or cancellation) is not None:
            raise raised

    def stop(self) -> None:
        """Make `run` start no more records, wait for running ones, commit and return. Safe in any thread.

        If no run is under way, the next one returns at once.
        """
        self._session.stopping.ask()

    def pause(self) -> None:
        """Start no more records until `resume`, but stay in the group. Safe in any thread."""
        self._session.is_paused = True

    def resume(self) -> None:
        self._session.is_paused = False

    def stats(self) -> dict[str, Any]:
        """Return the counts for monitoring. Safe in any thread."""
        return self._latest.stats()

    def health(self) -> dict[str, Any]:
        """Return the `state`, its `cause`, and `is_live`, which is False where a restart is the cure.

        It is safe in any thread, and never waits.
        """
        return self._latest.health()

    def _begin(self, until_end: bool) -> Session:
        dead, topics = self._options.dead_letter, self._options.topics
        if dead and not until_end and any(_surely_covers(topic, dead) for topic in topics):
            raise ConfigError(OWN_DEAD_LETTERS)
        if not self._running.acquire(blocking=False):
            raise RuntimeError("this OrderedConsumer is running already")
        self._latest = self._session
        return self._session

    def _end(self) -> None:
        self._session = Session(self._options, is_paused=self._session.is_paused)
        self._running.release()

    @contextlib.contextmanager
    def _stopped_by_signals(self) -> Iterator[None]:
        seen = []

        def on_signal(number: int, frame: object) -> None:
            seen.append(number)
            self._session.stopping.ask(at_once=len(seen) > 1)

        with contextlib.ExitStack() as restore:
            if threading.current_thread() is threading.main_thread():
                for kind in (signal.SIGINT, signal.SIGTERM):
                    restore.callback(signal.signal, kind, signal.signal(kind, on_signal) or signal.SIG_DFL)
            yield


def _surely_covers(subscribed: str, topic: str) -> bool:
    """Only a pattern that every syntax reads alike is tried here. An assignment shows the rest."""
    is_plain_pattern = re.fullmatch(r"\^(?:(?:[\w.-]|\\\.)[*+]?)*\$?", subscribed)
    return subscribed == topic or bool(is_plain_pattern and re.fullmatch(subscribed, topic))


def _check_arguments(handler: Callable[..., Any], *, has_store: bool) -> None:
    """One that cannot even be called would fail every record."""
    try:
        inspect.signature(handler, follow_wrapped=False).bind(*[None] * (1 + has_store))
    except ValueError:  # it does not tell its signature
        pass
    except TypeError:
        wanted = "two arguments: the message, and the store's connection or producer"
        wanted = wanted if has_store else "one argument, the message"
        raise ConfigError(f"the handler must take {wanted}") from None
