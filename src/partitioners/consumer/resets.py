"""Tells a commit that a store knows of from one that was made without it."""

import re
import shlex

from partitioners.cluster.offsets import Position

_OURS = re.compile(r"kp1:(?P<offset>\d{1,20}):\d+:(?P<settles_at>\d{1,20}):")


class ResetIgnored(Exception):
    """The group's offset was moved in Kafka alone, and the store outranks it. It is reported, not raised."""

    def __init__(self, group: str, topic: str, partition: int, committed: int, stored: int) -> None:
        super().__init__(group, topic, partition, committed, stored)
        self.group, self.topic, self.partition = group, topic, partition
        self.committed, self.stored = committed, stored

    def __str__(self) -> str:
        return (
            f"the offset of {self.topic} [{self.partition}] was set to {self.committed} in Kafka, but the "
            f"store has {self.stored}, and reading goes on from there. To move both, stop the group and run: "
            f"partitioners offsets {self.topic} -b HOST:PORT --group {shlex.quote(self.group)} "
            f"--partition {self.partition} --to {self.committed} --store URL"
        )


def is_ours(commit: Position) -> bool:
    found = _OURS.match(commit.metadata or "")
    return found is not None and int(found["offset"]) == commit.offset


def without_store(metadata: str) -> str:
    """Flag a checkpoint that a tool commits with no store, by a zero that every release reads past."""
    found = _OURS.match(metadata)
    at = found.start("settles_at") if found else None
    return metadata if at is None else f"{metadata[:at]}0{metadata[at:]}"


def is_made_elsewhere(commit: Position) -> bool:
    found = _OURS.match(commit.metadata or "")
    return found is None or not is_ours(commit) or found["settles_at"] != str(int(found["settles_at"]))
