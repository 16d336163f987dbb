"""Where progress is kept, if not in plain commits: the interface of `SqlStore` and `KafkaStore`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from confluent_kafka import Message

from partitioners._native.rules.fields import Field
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.partition import Partition


class Claim(NamedTuple):
    epoch: int
    checkpoint: Checkpoint
    #: The offsets that are marked as done.
    finished: list[int]
    leader_epoch: int | None


class Store(Protocol):
    """Calls may raise `Fenced`, `Revoked`, `StoreUnavailable`, or `RetryAfter` where workers clash."""

    def check(self, *, is_async: bool, dedupes: bool) -> None:
        """Raise `ConfigError` if it cannot serve such a handler."""

    def running(self, loop: Callable[[], asyncio.AbstractEventLoop]) -> AbstractContextManager[object]:
        """Lasts for one run. `loop` gives the event loop of `async` handlers."""

    def checkpoints(self, group: str, topic: str, topic_id: str = "") -> dict[int, Checkpoint | None]:
        """A partition whose progress was in an earlier topic of this name has None."""

    def claim(self, group: str, topic: str, number: int, start: Checkpoint, topic_id: str = "") -> Claim:
        """Fence earlier owners. The checkpoint is `start` if the store has none."""

    def handle(
        self,
        group: str,
        partition: Partition,
        messages: list[Message],
        dedupe: Field | None,
        handler: Callable[[list[Message], Any], None],
    ) -> None:
        """Run the handler on the messages that are new, so that its effects and their marks go together.

        Any thread may call it but the event loop's.
        """

    async def handle_async(
        self,
        group: str,
        partition: Partition,
        messages: list[Message],
        dedupe: Field | None,
        handler: Callable[[list[Message], Any], Awaitable[None]],
    ) -> None:
        """As `handle`, on the event loop."""

    def save(self, group: str, partition: Partition, checkpoint: Checkpoint) -> None:
        """Forget the marks before a checkpoint. One that is late or fails loses nothing."""

    def restart(self, group: str, partition: Partition, start: Checkpoint, cut: int, topic_id: str) -> int:
        """Forget the offsets from `cut` on, which now stand for other records. Return our new epoch."""
