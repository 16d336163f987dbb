"""A web service under a pre-fork server, with one producer in each worker.

export PRODUCER_BOOTSTRAP_SERVERS=localhost:9092 PRODUCER_PARTITIONER=java
gunicorn --config python:prefork --workers 2 --preload prefork:app
curl --data paid localhost:8000/order-7
"""

import os
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from partitioners import Producer

# PRODUCER_PARTITIONER_ROUTE_BY becomes partitioner.route.by. KAFKA_ would be a poor prefix: Kubernetes sets
# KAFKA_PORT wherever a service is named kafka.
SETTINGS = {
    name.removeprefix("PRODUCER_").lower().replace("_", "."): value
    for name, value in os.environ.items()
    if name.startswith("PRODUCER_")
}
producer: Producer


def post_fork(server: Any, worker: Any) -> None:
    """gunicorn's hook. A producer's threads would not survive the fork, so it is created here."""
    global producer
    producer = Producer(SETTINGS)
    producer.prepare("orders")


def worker_exit(server: Any, worker: Any) -> None:
    if worker.pid == os.getpid() and "producer" in globals():
        producer.close()


def app(request: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    report: Future[tuple[Any, Any]] = Future()
    key = request["PATH_INFO"].removeprefix("/").encode("latin-1")  # how WSGI carries the path's bytes
    producer.produce("orders", request["wsgi.input"].read(), key, on_delivery=lambda *r: report.set_result(r))
    producer.flush()
    error, message = report.result()
    start_response("503 Service Unavailable" if error else "200 OK", [("Content-Type", "text/plain")])
    return [str(error or message.partition()).encode()]
