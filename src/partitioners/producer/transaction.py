"""Ends a transaction, following librdkafka's verdict on each error."""

import time
from collections.abc import Callable

from confluent_kafka import KafkaException, cimpl

_RETRY_PAUSE = 0.1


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
    while True:
        try:
            return call(max(deadline - time.monotonic(), 0))
        except KafkaException as error:
            if not error.args[0].retriable() or time.monotonic() + _RETRY_PAUSE >= deadline:
                raise
        time.sleep(_RETRY_PAUSE)
