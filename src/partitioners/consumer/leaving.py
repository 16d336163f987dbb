"""Leaves the group, but does not let a client that will not close keep a stopped run from ending."""

import threading

from confluent_kafka import Consumer

from partitioners.consumer.options import log

#: In seconds. The last commit is over by then, so all that is at stake is a sooner rebalance.
PATIENCE = 20.0


def leave(client: Consumer) -> None:
    failures: list[BaseException] = []

    def close() -> None:
        try:
            client.close()
        except BaseException as error:  # from a user's callback
            failures.append(error)

    thread = threading.Thread(target=close, name="partitioners-leave", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # no thread is to be had, or the interpreter is exiting
        close()
    else:
        thread.join(PATIENCE)
    if thread.is_alive():
        log.warning(
            "the client has not closed after %.0f s, so the group will wait out its session", PATIENCE
        )
    for error in failures:
        raise error
