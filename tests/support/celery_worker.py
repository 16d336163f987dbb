"""The Celery example on a transport and a result store in the working directory, and a client for it."""

import json
import os
import sys
from pathlib import Path

from celery.signals import worker_process_shutdown
from celery_tasks import SETTINGS, app, producer
from confluent_kafka import Producer

Path("queue").mkdir(exist_ok=True)
Path("results").mkdir(exist_ok=True)
app.conf.update(
    broker_url="filesystem://",
    broker_transport_options={
        "data_folder_in": "queue",
        "data_folder_out": "queue",
        "polling_interval": 0.05,
    },
    result_backend=Path("results").resolve().as_uri(),
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=0,
)
stock = []


@app.task(name="celery_tasks.record_view_naively")
def record_view_naively(order):
    stock[:] = stock or [Producer({name: SETTINGS[name] for name in ("bootstrap.servers", "linger.ms")})]
    stock[0].produce("orders", "viewed", order)


@worker_process_shutdown.connect
def say_goodbye(**_):
    if "GOODBYE" in os.environ:
        producer().produce("orders", "goodbye", "SH:worker")


if __name__ == "__main__":
    results = [app.send_task(f"celery_tasks.{name}", rest) for name, *rest in json.loads(sys.argv[1])]
    print(json.dumps([str(result.get(100, propagate=False, interval=0.05)) for result in results]))
