"""The statements that read and move a partition's progress. The caller holds the transaction."""

from typing import Any

import sqlalchemy as sa

from partitioners.cluster.topics import ids_differ
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.sql_errors import fenced
from partitioners.consumer.sql_tables import DONE, IDS, LEADERS, PROGRESS, Slot
from partitioners.consumer.stores import Claim
from partitioners.errors import ConfigError

_PRUNED_AT_ONCE = 10_000


def checkpoints(
    connection: sa.Connection, group: str, topic: str, topic_id: str
) -> dict[int, Checkpoint | None]:
    rows = connection.execute(PROGRESS.select().filter_by(group_id=group, topic=topic)).all()
    for row in rows:
        _check_names(row, group, topic)
    # Those below 0 are for the replay of parked records.
    rows = [row for row in rows if row.part >= 0]
    return {row.part: None if ids_differ(row.topic_id, topic_id) else _checkpoint(row) for row in rows}


def marks(connection: sa.Connection, slot: Slot) -> list[int]:
    return list(connection.scalars(sa.select(DONE.c.done_offset).filter_by(**slot.columns)))


def claim(connection: sa.Connection, slot: Slot, start: Checkpoint, topic_id: str) -> Claim:
    own = slot.columns
    if not connection.execute(PROGRESS.update().filter_by(**own).values(epoch=PROGRESS.c.epoch + 1)).rowcount:
        connection.execute(PROGRESS.insert().values(**own, epoch=1, topic_id=topic_id, **_columns(start)))
    row = connection.execute(PROGRESS.select().filter_by(**own)).one()
    _check_names(row, slot.group_id, slot.topic)
    if ids_differ(row.topic_id, topic_id):  # it was made again, so what we stored is about other records
        restart(connection, slot, row.epoch, start, 0, topic_id)
        return Claim(row.epoch, start, [], None)
    if topic_id and topic_id != row.topic_id:
        connection.execute(PROGRESS.update().filter_by(**own).values(topic_id=topic_id))
    kept = sa.select(LEADERS.c.leader_epoch).filter_by(**own, epoch=row.epoch - 1)
    leader_epoch = connection.scalar(kept.with_for_update())
    _start_leaders(connection, slot, row.epoch, leader_epoch)
    return Claim(
        row.epoch, _checkpoint(row), marks(connection, slot), None if leader_epoch == -1 else leader_epoch
    )


def advance(connection: sa.Connection, slot: Slot, epoch: int, checkpoint: Checkpoint) -> None:
    _update(connection, slot, epoch, _columns(checkpoint))


def raise_epoch(connection: sa.Connection, slot: Slot, epoch: int) -> int:
    _update(connection, slot, epoch, {"epoch": epoch + 1})
    return epoch + 1


def restart(
    connection: sa.Connection, slot: Slot, epoch: int, start: Checkpoint, cut: int, topic_id: str
) -> None:
    """Go on from `start`, and forget the marks from `cut` on."""
    _update(connection, slot, epoch, _columns(start) | {"topic_id": topic_id})
    connection.execute(DONE.delete().filter_by(**slot.columns).where(DONE.c.done_offset >= cut))
    _start_leaders(connection, slot, epoch, None)


def raise_leader(connection: sa.Connection, slot: Slot, epoch: int, leader_epoch: int) -> None:
    lower = (
        LEADERS.update().filter_by(**slot.columns, epoch=epoch).where(LEADERS.c.leader_epoch < leader_epoch)
    )
    connection.execute(lower.values(leader_epoch=leader_epoch))


def prune_ids(connection: sa.Connection, group: str, before: int) -> bool:
    """Delete some of the ids that were seen before this time. Return whether that was all of them."""
    old = (IDS.c.group_id == group) & (IDS.c.seen_at < before)
    oldest = sa.select(IDS.c.seen_at).where(old).order_by(IDS.c.seen_at)
    last = connection.scalar(oldest.offset(_PRUNED_AT_ONCE).limit(1))
    connection.execute(IDS.delete().where(old if last is None else old & (IDS.c.seen_at <= last)))
    return last is None


def has_ids(connection: sa.Connection, group: str, topic: str) -> bool:
    return (
        connection.execute(IDS.select().filter_by(group_id=group, topic=topic).limit(1)).first() is not None
    )


def forget_ids(connection: sa.Connection, group: str, topic: str) -> None:
    connection.execute(IDS.delete().filter_by(group_id=group, topic=topic))


def _update(connection: sa.Connection, slot: Slot, epoch: int, columns: dict[str, Any]) -> None:
    if not connection.execute(
        PROGRESS.update().filter_by(**slot.columns, epoch=epoch).values(columns)
    ).rowcount:
        raise fenced(slot)


def _start_leaders(connection: sa.Connection, slot: Slot, epoch: int, leader_epoch: int | None) -> None:
    connection.execute(LEADERS.delete().filter_by(**slot.columns))
    known = -1 if leader_epoch is None else leader_epoch
    connection.execute(LEADERS.insert().values(**slot.columns, epoch=epoch, leader_epoch=known))


def _check_names(row: Any, group: str, topic: str) -> None:
    if (row.group_id, row.topic) != (group, topic):
        raise ConfigError(
            f"this database takes the group {group!r} and topic {topic!r} for {row.group_id!r} and "
            f"{row.topic!r}, whose progress it holds. Choose another group.id, or for each "
            "partitioners_ table run ALTER TABLE ... CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
        )


def _checkpoint(row: Any) -> Checkpoint:
    return Checkpoint.decode(row.next_offset, row.checkpoint)


def _columns(checkpoint: Checkpoint) -> dict[str, Any]:
    return {"next_offset": checkpoint.offset, "checkpoint": checkpoint.encode()}
