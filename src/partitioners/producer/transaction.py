"""Follows a transaction, and ends it by librdkafka's verdict on each error."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException, cimpl

from partitioners.cluster import retry
from partitioners.settings.client import number_in


class TransactionState:
    """What librdkafka would know, if records that are held had reached it."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.is_transactional = bool(config.get("transactional.id"))
        self.timeout = number_in(config, "transaction.timeout.ms", 60_000) / 1000
        self.is_initialized = False
        #: False from the start of its ending, since even a callback's record would outlive it.
        self.is_open = False
        #: What has made it lose a held record.
        self.lost: KafkaError | None = None

    def on_begin(self) -> None:
        self.is_open, self.lost = True, None

    def refuse_unless_open(self) -> None:
        if self.is_transactional and not self.is_open:
            raise KafkaException(KafkaError(KafkaError._STATE, "Unable to produce: no open transaction"))


def commit(producer: cimpl.Producer, timeout: float) -> None:
    try:
        retrying(producer.commit_transaction, timeout)
    except KafkaException as error:
        verdict = error.args[0]
        if verdict.retriable():
            # A commit that has begun cannot be aborted.
            error.add_note("The commit may still succeed. Call commit_transaction() to find out.")
        elif not verdict.fatal():
            abort(producer, timeout, error)
        raise
    except BaseException as error:
        abort(producer, timeout, error)
        raise


def abort(producer: cimpl.Producer, timeout: float, cause: BaseException) -> None:
    """Abort because of `cause`, which a failure here must not hide."""
    try:
        retrying(producer.abort_transaction, timeout)
    except Exception as error:
        cause.add_note(f"Aborting the transaction failed too: {error}")


def retrying(call: Callable[[float], None], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    retry.retrying(
        lambda: call(max(deadline - time.monotonic(), 0)),
        timeout,
        lambda error: isinstance(error, KafkaException) and error.args[0].retriable(),
    )
