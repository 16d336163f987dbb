"""Keeps an idempotent `AIOKafkaProducer` working after one of its batches has failed.

aiokafka spends sequence numbers on a batch that is never stored, and the broker then refuses all that follows
on that partition. Java's cure (KIP-360) is to raise the epoch and count from zero. That is safe at any moment
here, since a batch keeps its epoch through retries and a partition has one batch in flight.
"""

import asyncio
from typing import Any, TypeVar

from partitioners.adapters.internals import require

P = TypeVar("P")
_LAST_EPOCH = 2**15 - 1


def recover_from_failed_batches(producer: P) -> P:
    """Return this `AIOKafkaProducer`, changed so that a failed batch does not block its partition.

    A transactional one is left alone: its epoch is the coordinator's to give.
    """
    _watch_batches(producer)
    return producer


def _watch_batches(producer: Any) -> None:
    require("aiokafka", producer, "_txn_manager", "_message_accumulator")
    state, accumulator = producer._txn_manager, producer._message_accumulator
    if state is None or state.transactional_id is not None:
        return
    require("aiokafka", state, "_pid_and_epoch", "_sequence_numbers", "producer_epoch")
    require("aiokafka", accumulator, "_append_batch")
    open_batch = accumulator._append_batch

    def start_afresh_if_failed(report: "asyncio.Future[Any]") -> None:
        if not report.cancelled() and report.exception() and 0 <= state.producer_epoch < _LAST_EPOCH:
            state._pid_and_epoch = state._pid_and_epoch._replace(epoch=state.producer_epoch + 1)
            state._sequence_numbers.clear()

    def open_and_watch(*arguments: Any, **options: Any) -> Any:
        batch = open_batch(*arguments, **options)
        batch.future.add_done_callback(start_afresh_if_failed)
        return batch

    accumulator._append_batch = open_and_watch
