"""One Apache Kafka node in KRaft mode, on loopback. `make broker` runs it in the foreground."""

import contextlib
import itertools
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.support import java

HOST = "127.0.0.1"
USER, PASSWORD = "service", "s3cret-for-tests"
_CLUSTER_ID = "a2Fma2EtcGFydGl0aW9uZQ"
_START_TIMEOUT = 120
_PROPERTIES = """
process.roles=broker,controller
node.id=1
log.dirs={directory}/data
controller.quorum.voters=1@{host}:{controller_port}
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listeners=PLAINTEXT://{host}:{port},SASL_PLAINTEXT://{host}:{sasl_port},CONTROLLER://{host}:{controller_port}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=\\
  org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
log.index.size.max.bytes=65536
log.cleaner.backoff.ms=200
group.min.session.timeout.ms=1000
group.consumer.min.session.timeout.ms=3000
group.consumer.session.timeout.ms=3000
group.consumer.min.heartbeat.interval.ms=200
group.consumer.heartbeat.interval.ms=200
"""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition, timeout=30, what=None):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}")
        time.sleep(0.02)
    return result


class Broker:
    def __init__(self, port=None):
        spare_port, sasl_port, controller_port = free_ports(3)
        port = port or spare_port
        self.bootstrap = f"{HOST}:{port}"
        self.sasl = {
            "bootstrap.servers": f"{HOST}:{sasl_port}",
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": USER,
            "sasl.password": PASSWORD,
        }
        self._directory = tempfile.TemporaryDirectory(prefix="kafka-")
        self._properties = Path(self._directory.name, "server.properties")
        self._log = Path(self._directory.name, "server.log")
        ports = {"port": port, "sasl_port": sasl_port, "controller_port": controller_port}
        self._properties.write_text(
            _PROPERTIES.format(
                directory=self._directory.name, host=HOST, user=USER, password=PASSWORD, **ports
            )
        )
        self._numbers = itertools.count()
        self.process = None
        self.admin = None

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(self)
            arguments = ["format", "--cluster-id", _CLUSTER_ID, "--config", self._properties]
            subprocess.run(
                java.command("kafka.tools.StorageTool", *arguments), check=True, capture_output=True
            )
            self.start()
            undo.pop_all()
        return self

    def __exit__(self, *exception):
        self.kill()
        self._directory.cleanup()

    def start(self):
        with self._log.open("a") as log:
            line = java.command("kafka.Kafka", self._properties, log_level="warn")
            self.process = subprocess.Popen(line, stdout=log, stderr=log, stdin=subprocess.DEVNULL)
        quick = {"log_level": 0, "reconnect.backoff.max.ms": 200}
        self.admin = AdminClient({"bootstrap.servers": self.bootstrap, **quick})
        wait_until(self._serving, _START_TIMEOUT, "the broker to start")

    def kill(self):
        self.admin = None
        if self.process:
            self.process.kill()
            self.process.wait()

    def create_topic(self, partitions, name=None, config=None):
        name = name or f"topic-{next(self._numbers)}"
        self.admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result()
        self._wait_for_size(name, partitions)
        return name

    def grow_topic(self, name, partitions):
        self.admin.create_partitions([NewPartitions(name, partitions)])[name].result()
        self._wait_for_size(name, partitions)

    def delete_topic(self, name):
        self.admin.delete_topics([name])[name].result()
        wait_until(lambda: name not in self.admin.list_topics(timeout=10).topics)

    def _wait_for_size(self, name, partitions):
        def ready():
            topic = self.admin.list_topics(timeout=10).topics.get(name)
            return topic and sum(p.leader >= 0 for p in topic.partitions.values()) == partitions

        wait_until(ready)

    def _serving(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the broker exited:\n{self._log.read_text()[-3000:]}")
        with contextlib.suppress(KafkaException):
            return self.admin.list_topics(timeout=0.5).brokers


def main():
    if not java.available():
        sys.exit("The broker needs a JDK (17 or later) and Maven on the PATH.")
    port = int(sys.argv[1])
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        sys.exit(f"Cannot listen on {HOST}:{port}: {error.strerror}. Choose another with PORT=.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Broker(port) as broker:
        print(f"Kafka is ready on {broker.bootstrap}. Ctrl-C stops it and deletes its data.", flush=True)
        broker.process.wait()


if __name__ == "__main__":
    main()
