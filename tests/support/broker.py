"""Apache Kafka for tests: `Kafka` is any number of nodes, and `Broker` is one. `make broker` runs that."""

import base64
import contextlib
import functools
import random
import signal
import socket
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.support import java, metadata
from tests.support.credentials import PASSWORD, USER
from tests.support.node import HOST, Node

_START_TIMEOUT = 120
# Below the ports that the system gives to clients, one of which could take a restarting node's.
_PORTS = range(10_000, 32_000)


def free_ports(count):
    found = set()
    while len(found) < count:
        port = random.SystemRandom().choice(_PORTS)
        with contextlib.suppress(OSError), socket.create_server((HOST, port)):
            found.add(port)
    return list(found)


def wait_until(condition, timeout=30, what=None, interval=0.02):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}")
        time.sleep(interval)
    return result


class Kafka:
    """Runs its nodes as a context manager. Built from another's `address`, it only uses that one's."""

    SIZE: int
    LISTENERS: tuple[str, ...]

    def __init__(self, address=None, *, port=None):
        self.address, self.nodes, self._port = address, {}, port

    def properties(self):
        raise NotImplementedError

    def node_properties(self, number):
        return {}

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            directory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kafka-"))
            self.nodes = {number: Node(directory, number) for number in range(1, self.SIZE + 1)}
            names = (*self.LISTENERS, "CONTROLLER")
            free = iter(free_ports(self.SIZE * len(names)))
            ports = [{name: next(free) for name in names} for _ in self.nodes]
            ports[0]["PLAINTEXT"] = self._port or ports[0]["PLAINTEXT"]
            self.address = {"directory": directory, "ports": ports}
            self._format()
            for node in self.nodes.values():
                node.start()
                cleanup.callback(lambda node=node: node.is_running and node.kill())
            self.wait_until_serving()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def servers(self, listener):
        return ",".join(f"{HOST}:{ports[listener]}" for ports in self.address["ports"])

    @property
    def bootstrap(self):
        return self.servers("PLAINTEXT")

    @functools.cached_property
    def admin(self):
        quick = {"log_level": 0, "reconnect.backoff.max.ms": 200}
        return AdminClient({"bootstrap.servers": self.bootstrap, **quick})

    def create_topic(self, partitions, name=None, config=None, *, replicas=None):
        """`replicas` lists the nodes of every partition, its leader first. By default it is on all."""
        name = name or f"topic-{uuid.uuid4().hex[:12]}"
        where = {"replication_factor": self.SIZE}
        if replicas:
            where = {"replica_assignment": [replicas] * partitions}
        self.admin.create_topics([NewTopic(name, partitions, config=config or {}, **where)])[name].result()
        self.wait_for_size(name, partitions)
        return name

    def grow_topic(self, name, partitions):
        self.admin.create_partitions([NewPartitions(name, partitions)])[name].result()
        self.wait_for_size(name, partitions)

    def delete_topic(self, name):
        self.admin.delete_topics([name])[name].result()
        self.wait_for_size(name, 0)

    def topics(self):
        return list(wait_until(lambda: self._views(None))[0].topics)

    def partitions(self, topic):
        return wait_until(lambda: self._views(topic))[0].topics.get(topic, {})

    def wait_for_size(self, topic, partitions):
        def has_size(view):
            return [p.leader >= 0 for p in view.topics.get(topic, {}).values()] == [True] * partitions

        self.wait_for_all_nodes(has_size, f"{topic} to have {partitions} partitions", topic)

    def wait_until_serving(self):
        awake = set(self._awake())
        self.wait_for_all_nodes(lambda view: view.nodes == awake, f"just the nodes {awake} to serve")

    def wait_for_all_nodes(self, condition, what, topic=None):
        """Wait until every node that is awake has a `metadata.View` that meets the condition."""

        def all_meet_it():
            return (views := self._views(topic)) and all(map(condition, views))

        wait_until(all_meet_it, _START_TIMEOUT, what, 0.02 if topic else 0.2)

    def _views(self, topic):
        for node in self.nodes.values():
            if node.is_running:
                node.check_alive()
        try:
            return [metadata.ask(address, topic) for address in self._awake().values()]
        except OSError:
            return []

    def _awake(self):
        asleep = {n for n, node in self.nodes.items() if node.is_paused or not node.is_running}
        return {n: address for n, address in enumerate(self.bootstrap.split(","), 1) if n not in asleep}

    def _format(self):
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        voters = (f"{n}@{address}" for n, address in enumerate(self.servers("CONTROLLER").split(","), 1))
        properties = {"controller.quorum.voters": ",".join(voters), **self.properties()}
        for internal in ("offsets.topic", "transaction.state.log", "share.coordinator.state.topic"):
            properties[f"{internal}.replication.factor"] = self.SIZE
            properties[f"{internal}.num.partitions"] = self.SIZE
        java.classpath()  # once, before the threads need it
        with ThreadPoolExecutor() as pool:
            formats = [
                pool.submit(node.format, cluster_id, ports, properties | self.node_properties(node.number))
                for node, ports in zip(self.nodes.values(), self.address["ports"], strict=True)
            ]
        for done in formats:
            done.result()


class Broker(Kafka):
    """One node, which allows whatever no ACL mentions."""

    SIZE = 1
    LISTENERS = ("PLAINTEXT", "SASL_PLAINTEXT")

    def properties(self):
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        return {
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": login,
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "transaction.state.log.min.isr": 1,
            "share.coordinator.state.topic.min.isr": 1,
        }

    @property
    def sasl(self):
        return {
            "bootstrap.servers": self.servers("SASL_PLAINTEXT"),
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": USER,
            "sasl.password": PASSWORD,
        }

    def kill(self):
        assert self.nodes, "other tests use this broker: mark the test with @pytest.mark.own_broker"
        self.nodes[1].kill()

    def start(self):
        self.nodes[1].start()
        self.wait_until_serving()


def main():
    if not java.available():
        sys.exit("The broker needs a JDK (17 or later) and Maven on the PATH.")
    port = int(sys.argv[1])
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        sys.exit(f"Cannot listen on {HOST}:{port}: {error.strerror}. Choose another with PORT=.")
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Broker(port=port) as broker:
        print(f"Kafka is ready on {broker.bootstrap}. Ctrl-C stops it and deletes its data.", flush=True)
        while True:
            broker.nodes[1].check_alive()
            time.sleep(1)


if __name__ == "__main__":
    main()
