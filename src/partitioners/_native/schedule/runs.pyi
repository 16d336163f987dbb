from collections.abc import Callable
from typing import Any

from confluent_kafka import Message

from partitioners._native.schedule.queues import Job, Queue
from partitioners._native.schedule.scheduler import Scheduler

def add_run(
    scheduler: Scheduler,
    queue: Queue,
    messages: list[Message],
    start: int,
    position: int,
    limit: float,
    leader_epoch: int | None,
    by_key: bool,
    special: frozenset[str],
) -> tuple[int, int]: ...
def run_shift(
    scheduler: Scheduler,
    handler: Callable[[Any], object] | None,
    attempt: Callable[[Job], None],
    on_result: Callable[[object], None],
    on_failure: Callable[[Job, BaseException], None],
    wake: Callable[[], object],
) -> bool: ...
