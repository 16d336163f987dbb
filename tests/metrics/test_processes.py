"""What depends on a process's global state, and so needs one of its own."""

import os
import subprocess
import sys
import textwrap

from tests.support.scraping import Scrape

START = """
import os, sys
import partitioners
from partitioners import metrics
from partitioners.consumer import OrderedConsumer
cluster = {"bootstrap.servers": sys.argv[1]}

def send(count):
    producer = partitioners.Producer(cluster | {"partitioner": "java"})
    producer.produce_batch("orders", [{"key": "a"}] * count)
    producer.flush()
    return producer
"""
ACKNOWLEDGED = "producer_acknowledged_records_total"


def run(cluster, script, **variables):
    line = [sys.executable, "-c", START + textwrap.dedent(script), cluster.bootstrap_servers]
    done = subprocess.run(line, env=os.environ | variables, capture_output=True, timeout=120)
    assert (done.returncode, b"Traceback" in done.stderr) == (0, False), done.stderr.decode()
    return done.stdout


def test_a_forked_worker_exports_only_its_own(cluster):
    script = """
        from prometheus_client import generate_latest
        metrics.prometheus()
        parents = send(100)
        generate_latest()
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        own = send(3)
        try:
            metrics.prometheus(parents)
        except RuntimeError as error:
            print("#", error)
        print(generate_latest().decode())
    """
    page = Scrape(run(cluster, script))
    assert page.total(ACKNOWLEDGED) == 3
    assert "Create one in each worker" in page.text


def test_in_multiprocess_mode_any_worker_answers_for_all(cluster, tmp_path):
    script = """
        import time
        from prometheus_client import CollectorRegistry, generate_latest, multiprocess
        metrics.prometheus()
        may_end, end = os.pipe()
        if not (ended := os.fork()):
            send(1).close()
            sys.exit()
        os.waitpid(ended, 0)
        multiprocess.mark_process_dead(ended)
        if not os.fork():
            os.close(end)
            producer = send(10)
            os.read(may_end, 1)
            sys.exit()
        multiprocess.MultiProcessCollector(registry := CollectorRegistry())
        last = "partitioners_producer_heaviest_key_ratio", {"client": "", "topic": "orders"}
        while not registry.get_sample_value(*last):
            time.sleep(0.05)
        print(generate_latest(registry).decode())
    """
    page = Scrape(run(cluster, script, PROMETHEUS_MULTIPROC_DIR=str(tmp_path)))
    assert (page.total(ACKNOWLEDGED), page.total("producer_partitions")) == (11, 12)


def test_the_global_meter_provider_may_be_set_between_calls(cluster):
    script = """
        from opentelemetry.exporter.prometheus import PrometheusMetricReader
        from opentelemetry.metrics import set_meter_provider
        from opentelemetry.sdk.metrics import MeterProvider
        from prometheus_client import generate_latest
        metrics.opentelemetry(first := send(1))
        set_meter_provider(MeterProvider([PrometheusMetricReader()]))
        metrics.opentelemetry(second := send(10))
        print(generate_latest().decode())
    """
    assert Scrape(run(cluster, script)).total(ACKNOWLEDGED) == 11


def test_neither_package_is_needed_until_it_is_used(cluster):
    script = """
        assert not {"prometheus_client", "opentelemetry.metrics"} & set(sys.modules)
        sys.modules["prometheus_client"] = sys.modules["opentelemetry"] = None
        for export in (metrics.prometheus, metrics.opentelemetry):
            try:
                export()
            except ImportError as error:
                print(str(error).split()[-1])
    """
    assert run(cluster, script).split() == [
        b"'kafka-partitioners[%s]'" % x for x in (b"prometheus", b"opentelemetry")
    ]


def test_a_producer_that_a_framework_builds_is_exported(cluster):
    script = """
        import confluent_kafka
        from prometheus_client import generate_latest
        partitioners.install({"partitioner.topics": {"orders": {"partitioner": "java"}}})
        metrics.prometheus()
        frameworks = confluent_kafka.Producer(cluster)
        for topic in ("orders", "changelog"):
            frameworks.produce(topic, key="a")
        frameworks.flush()
        print(generate_latest().decode())
    """
    page = Scrape(run(cluster, script))
    for name in (ACKNOWLEDGED, "producer_queued_records_total"):
        assert page.by("topic", name) == {"orders": 1, "changelog": 1}
