"""Celery tasks that produce, with one producer in each of the worker's processes.

export CELERY_BROKER_URL=redis://localhost PRODUCER_BOOTSTRAP_SERVERS=localhost:9092 PRODUCER_PARTITIONER=java
celery --app celery_tasks worker
celery --app celery_tasks call celery_tasks.record_payment --args '["order-7", "paid"]'
"""

import functools
import os
from concurrent.futures import Future
from typing import Any

from celery import Celery
from confluent_kafka import KafkaException

from partitioners import Producer

# PRODUCER_PARTITIONER_ROUTE_BY becomes partitioner.route.by.
SETTINGS = {
    name.removeprefix("PRODUCER_").lower().replace("_", "."): value
    for name, value in os.environ.items()
    if name.startswith("PRODUCER_")
}
app = Celery("celery_tasks")


@functools.cache
def producer() -> Producer:
    """Created by a process's first task: a producer's threads would not survive the fork."""
    return Producer(SETTINGS)


# With these options, a task whose process is killed runs again.
@app.task(acks_late=True, reject_on_worker_lost=True)
def record_payment(order: str, state: str) -> int:
    """Succeeds only once Kafka has the record, and returns its partition."""
    report: Future[tuple[Any, Any]] = Future()
    producer().produce("orders", state, order, on_delivery=lambda *r: report.set_result(r))
    producer().flush()
    error, message = report.result()
    if error:
        raise KafkaException(error)
    return message.partition()


@app.task
def record_view(order: str) -> None:
    """Does not wait. What is queued is delivered when the process ends, unless it is killed."""
    producer().produce("orders", "viewed", order)
