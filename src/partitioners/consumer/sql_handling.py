"""One transaction of a handler: the marks, the handler's writes, the fence, and whose fault a failure is."""

import hashlib
import time
from collections.abc import Callable
from typing import Any, cast

import sqlalchemy as sa
from confluent_kafka import Message
from sqlalchemy.exc import DBAPIError, PendingRollbackError

from partitioners._native.rules.fields import Field
from partitioners.consumer.errors import Fenced, Reject, RetryAfter, StoreUnavailable
from partitioners.consumer.sql_errors import Trouble, described, trouble_of
from partitioners.consumer.sql_fence import Fence
from partitioners.consumer.sql_tables import DONE, IDS, Slot

_TRIES = 5
_INSERT_IDS = IDS.insert()
_SAVEPOINT = "Put a statement that may fail in a savepoint: `with connection.begin_nested():`"


class Clash(Exception):
    """It lost to another transaction, and may well succeed in a moment."""


class Handling:
    def __init__(
        self, fence: Fence, slot: Slot, epoch: int, messages: list[Message], dedupe: Field | None
    ) -> None:
        #: Whether an error from here on may be the record's fault.
        self.has_begun = False
        self._fence, self._slot, self._epoch, self._messages = fence, slot, epoch, messages
        self._ids = {} if dedupe is None else {each.offset(): _id_of(each, dedupe) for each in messages}
        self._receipt: Any = None

    def run(self, connection: sa.Connection, handler: Callable[[list[Message]], None]) -> None:
        with self._fence.handling(connection, self._slot, self._epoch):
            if (fresh := self._begin(connection)) is None:
                return
            self.has_begun = True
            try:
                if fresh:
                    handler(fresh)
                self._commit(connection)
            except (Fenced, Reject, RetryAfter, StoreUnavailable):
                raise
            except Exception as error:
                trouble = trouble_of(error)
                if trouble in (Trouble.CLASH, Trouble.LOCKED):
                    raise Clash from error
                if trouble in (Trouble.OUTAGE, Trouble.READ_ONLY) or _is_dead(connection, error):
                    raise StoreUnavailable(described(error)) from error
                if trouble is Trouble.ABORTED:
                    raise RuntimeError(
                        "the handler went on after a statement failed, but PostgreSQL had aborted its "
                        f"transaction, so nothing was committed. {_SAVEPOINT}"
                    ) from error
                raise

    def _begin(self, connection: sa.Connection) -> list[Message] | None:
        """Mark the messages. Return those to handle, or None if all were marked already."""
        for attempt in range(_TRIES):
            try:
                return self._mark(connection, look_first=attempt > 0)
            except DBAPIError as error:
                trouble = trouble_of(error)
                if trouble not in (Trouble.DUPLICATE, Trouble.CLASH, Trouble.LOCKED):
                    raise
                connection.rollback()
                if trouble is Trouble.LOCKED:
                    self._fence.end_abandoned(connection)
                    raise StoreUnavailable(
                        f"another transaction holds the marks of {self._slot}. If this goes on, a consumer "
                        "is frozen where this one cannot end its connection: end that, or the consumer"
                    ) from error
                cause = error
        raise Clash from cause

    def _mark(self, connection: sa.Connection, look_first: bool) -> list[Message] | None:
        """Repeats are rare, so the first try just inserts. They are a resent id, or a commit unanswered."""
        messages, slot = self._messages, self._slot
        offsets = cast(list[int], [message.offset() for message in messages])
        if look_first:
            marked = sa.select(DONE.c.done_offset).filter_by(**slot.columns)
            done = set(connection.scalars(marked.where(DONE.c.done_offset.in_(offsets))))
            messages = [message for message in messages if message.offset() not in done]
            offsets = [offset for offset in offsets if offset not in done]
        if not messages:
            return None
        self._receipt = self._fence.mark(connection, slot, self._epoch, offsets)
        return self._unseen(connection, messages, look_first) if self._ids else messages

    def _unseen(self, connection: sa.Connection, messages: list[Message], look_first: bool) -> list[Message]:
        owner = {"group_id": self._slot.group_id, "topic": self._slot.topic}
        firsts: dict[str, Message] = {}
        for message in messages:
            firsts.setdefault(self._ids[message.offset()], message)
        if look_first:
            known = sa.select(IDS.c.id_sha256).filter_by(**owner).where(IDS.c.id_sha256.in_(firsts))
            for digest in connection.scalars(known):
                del firsts[digest]
        if firsts:  # in order, so that two batches cannot deadlock
            now = int(time.time())
            connection.execute(
                _INSERT_IDS, [{**owner, "id_sha256": each, "seen_at": now} for each in sorted(firsts)]
            )
        return list(firsts.values())

    def _commit(self, connection: sa.Connection) -> None:
        if connection.invalidated:
            raise StoreUnavailable("the connection was lost while the handler ran")
        if not self._fence.is_intact(connection, self._slot, self._epoch, self._receipt):
            raise RuntimeError(
                "the transaction ended while the handler ran, so its later writes were not committed. A "
                f"handler must not roll back, or go on after a deadlock. {_SAVEPOINT}"
            )
        connection.commit()


def _is_dead(connection: sa.Connection, error: Exception) -> bool:
    """Some drivers raise a socket's own errors, just as a handler's call to another service may."""
    if connection.closed or connection.invalidated:
        return isinstance(error, ConnectionError | PendingRollbackError)
    try:
        connection.rollback()
    except Exception:
        connection.invalidate()
        return True
    return False


def _id_of(message: Message, field: Field) -> str:
    found = field.read(message.key(), message.value(), message.headers())
    if found is None:
        raise ValueError(f"this record lacks the field {field.name}, which holds its id")
    return hashlib.sha256(found).hexdigest()
