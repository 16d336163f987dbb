"""Three Kafka nodes in three racks, of which clients reach the last through a delaying proxy."""

import contextlib
import uuid

from confluent_kafka.admin import NewTopic

from tests.support.broker import Kafka, free_ports
from tests.support.node import HOST
from tests.support.proxy import DelayingProxy

SLOW = 3


class OneSlowNode(Kafka):
    """Node N is in `rack-N`. All are equally fast until `proxy.delay` is set."""

    SIZE = 3
    LISTENERS = ("PLAINTEXT",)

    def properties(self):
        return {"allow.everyone.if.no.acl.found": "true", "super.users": "User:ANONYMOUS"}

    def node_properties(self, number):
        own = {"broker.rack": f"rack-{number}"}
        if number == SLOW:
            ports = self.address["ports"]
            taken = {port for node in ports for port in node.values()}
            port = min(set(free_ports(len(taken) + 1)) - taken)
            self.proxy = self._proxies.enter_context(DelayingProxy(port, ports[SLOW - 1]["PLAINTEXT"]))
            own["advertised.listeners"] = f"PLAINTEXT://{HOST}:{port}"
        return own

    def __enter__(self):
        with contextlib.ExitStack() as self._proxies:
            super().__enter__()
            self._cleanup.push(self._proxies.pop_all())
        return self

    @property
    def fast_bootstrap(self):
        """A client that started from the slow node's own port could keep that connection."""
        return self.bootstrap.rpartition(",")[0]

    def create_striped_topic(self, partitions):
        """Its only replica of partition P is on `node_of(P)`, so no write waits for another node."""
        name = f"topic-{uuid.uuid4().hex[:12]}"
        topic = NewTopic(name, partitions, replica_assignment=[[node_of(p)] for p in range(partitions)])
        self.admin.create_topics([topic])[name].result()
        self.wait_for_size(name, partitions)
        return name


def node_of(partition):
    return partition % OneSlowNode.SIZE + 1
