"""One Apache Kafka process in KRaft mode, broker and controller at once, on loopback."""

import signal
import subprocess
from pathlib import Path

from tests.support import java
from tests.support.child import Child
from tests.support.credentials import PASSWORD, USER

HOST = "127.0.0.1"
_JVM_TERMINATED = 128 + signal.SIGTERM
# Ctrl-C is for the node's owner, who then ends it and checks its status.
_IGNORING_CTRL_C = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "group.initial.rebalance.delay.ms": 0,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
    "metadata.max.idle.interval.ms": 0,
    "log.index.size.max.bytes": 65536,
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.session.timeout.ms": 3000,
    "group.consumer.session.timeout.ms": 3000,
    "group.consumer.min.heartbeat.interval.ms": 200,
    "group.consumer.heartbeat.interval.ms": 200,
}


class Node:
    def __init__(self, directory, number):
        self._directory, self.number = Path(directory, f"node-{number}"), number
        self._properties, self._log = self._directory / "server.properties", self._directory / "server.log"
        self._child = None

    def format(self, cluster_id, ports, properties):
        """`ports` maps each listener's name, which but for CONTROLLER is its protocol, to its port."""
        self._directory.mkdir()
        protocols = {name: name for name in ports} | {"CONTROLLER": "PLAINTEXT"}
        own = {
            "node.id": self.number,
            "log.dirs": self._directory / "data",
            "listeners": ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        }
        lines = (f"{name}={value}\n" for name, value in (_PROPERTIES | own | properties).items())
        self._properties.write_text("".join(lines))
        arguments = ["format", f"--cluster-id={cluster_id}", "--config", self._properties]
        arguments += ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"]
        done = subprocess.run(
            java.command("kafka.tools.StorageTool", *arguments), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    @property
    def is_running(self):
        return self._child is not None and not self._child.has_ended

    @property
    def is_paused(self):
        return self.is_running and self._child.is_paused

    def start(self):
        assert not self.is_running
        with self._log.open("a") as log:
            self._child = Child(
                [*_IGNORING_CTRL_C, *java.command("kafka.Kafka", self._properties, log_level="warn")],
                name=f"Kafka node {self.number}",
                explain=lambda: self._log.read_text()[-3000:],
                stdout=log,
                stderr=log,
            )

    def check_alive(self):
        self._child.check_alive()

    def stop(self):
        """Shut down in the controlled way, handing leadership over first."""
        self._child.stop(status=_JVM_TERMINATED)

    def kill(self):
        self._child.kill()

    def pause(self):
        self._child.pause()

    def resume(self):
        self._child.resume()
