"""Works out the commit that moves a group. No I/O."""

import dataclasses
import re
from collections.abc import Collection

from partitioners.cluster.offsets import Position
from partitioners.consumer import resets
from partitioners.consumer.checkpoint import Checkpoint

# The broker's default for offset.metadata.max.bytes, less the flag of `resets.without_store`.
_LONGEST_METADATA = 4095
_FARTHEST = 1_000_000
_OBEYS_FENCES = re.compile(r"(kp1:\d+:)0(?=\d)")


def holds_checkpoint(commit: Position | None) -> bool:
    return commit is not None and resets.is_ours(commit)


def skipping(checkpoint: Checkpoint, offset: int, marks: Collection[int]) -> Checkpoint:
    """Return the checkpoint in which this offset is finished too. `marks` are a store's later ones."""
    done = set(marks)
    if offset in done or (offset < checkpoint.end and offset not in checkpoint.unfinished):
        raise ValueError(f"the record at offset {offset} is done already")
    if offset - checkpoint.end <= _FARTHEST:
        done.add(offset)
        unfinished = (
            each for each in (*checkpoint.unfinished, *range(checkpoint.end, offset)) if each not in done
        )
        skipped = dataclasses.replace(
            checkpoint, end=max(checkpoint.end, offset + 1), unfinished=tuple(unfinished)
        )
        if len(skipped.encode()) <= _LONGEST_METADATA:
            return skipped
    raise ValueError(
        f"offset {offset} is too far past the group's position, {checkpoint.offset}, for a commit to hold. "
        "Skip it once the group has come to it"
    )


def rewritten(old: Position | None, start: Checkpoint, *, has_store: bool) -> Position:
    """Keeps what the old commit says of the group, and its leader epoch if that covers the new one."""
    old_metadata = (old and old.metadata) or ""
    is_covered = old is not None and start.end == Checkpoint.decode(old.offset, old.metadata).end
    leader_epoch = old.leader_epoch if old is not None and is_covered else None
    if not has_store and not holds_checkpoint(old):  # another client's, which may keep its own state there
        return Position(start.offset, leader_epoch, "" if old_metadata.startswith("kp1:") else old_metadata)
    metadata = start.encode()
    if not _OBEYS_FENCES.match(old_metadata):  # which only the group's own consumers can claim
        metadata = _OBEYS_FENCES.sub(r"\1", metadata, count=1)
    return Position(start.offset, leader_epoch, metadata if has_store else resets.without_store(metadata))
