"""Three Kafka nodes with replication 3, secured as in production, and the ways to break them."""

from pathlib import Path

from tests.support import credentials
from tests.support.broker import Kafka
from tests.support.credentials import PASSWORD, USER
from tests.support.node import HOST

_MODULES = "org.apache.kafka.common.security"


class ThreeNodes(Kafka):
    """It refuses whatever no ACL allows, except to `USER` and on the plain listener."""

    SIZE = 3
    LISTENERS = ("PLAINTEXT", "SSL", "SASL_SSL")

    def properties(self):
        directory = self.address["directory"]
        credentials.make_certificate(directory, HOST)
        return {
            # default.replication.factor stays 1, so a topic that is made without asking for more shows.
            "min.insync.replicas": 2,
            "super.users": f"User:ANONYMOUS;User:{USER};User:CN={USER}",
            "leader.imbalance.check.interval.seconds": 1,
            "unclean.leader.election.interval.ms": 1000,
            "replica.fetch.backoff.ms": 200,
            "group.consumer.session.timeout.ms": 6000,
            "group.consumer.heartbeat.interval.ms": 500,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": Path(directory, "keystore.pem"),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": Path(directory, "certificate.pem"),
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                f"{_MODULES}.scram.ScramLoginModule required;"
            ),
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
                f'{_MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="n";'
            ),
        }

    @property
    def tls(self):
        return self._encrypted("SSL") | {
            "ssl.certificate.location": self._file("certificate.pem"),
            "ssl.key.location": self._file("key.pem"),
        }

    @property
    def scram(self):
        login = {"sasl.mechanism": "SCRAM-SHA-512", "sasl.username": USER, "sasl.password": PASSWORD}
        return self._encrypted("SASL_SSL") | login

    @property
    def oauth(self):
        login = {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": credentials.unsecured_token}
        return self._encrypted("SASL_SSL") | login

    def as_principal(self, name):
        """OAUTHBEARER with no callback: librdkafka writes the token, for any name."""
        return self._encrypted("SASL_SSL") | {
            "sasl.mechanism": "OAUTHBEARER",
            "enable.sasl.oauthbearer.unsecure.jwt": "true",
            "sasl.oauthbearer.config": f"principal={name}",
        }

    def take_down(self, number, how):
        """`how` is a node's `kill`, `stop` or `pause`. Returns once the others have taken over."""
        assert self.nodes, "other tests use these nodes: ask for the fixture own_nodes"
        how(self.nodes[number])
        self.wait_until_serving()

    def bring_back(self, *numbers):
        for node in map(self.nodes.get, numbers):
            if node.is_paused:
                node.resume()
            elif not node.is_running:
                node.start()
        self.wait_until_serving()

    def heal(self):
        """Return once every replica is in sync, and each node leads its share again."""
        self.bring_back(*self.nodes)
        self.wait_for_all_nodes(_is_whole, "every replica to be in sync, under its preferred leader")

    def reset(self):
        self.heal()
        for topic in self.topics():
            if not topic.startswith("__"):
                self.delete_topic(topic)

    def _encrypted(self, protocol):
        return {
            "bootstrap.servers": self.servers(protocol),
            "security.protocol": protocol,
            "ssl.ca.location": self._file("certificate.pem"),
        }

    def _file(self, name):
        return str(Path(self.address["directory"], name))


def _is_whole(view):
    partitions = (partition for topic in view.topics.values() for partition in topic.values())
    return all(len(p.in_sync) == len(p.replicas) and p.leader == p.replicas[0] for p in partitions)
