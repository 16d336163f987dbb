"""Which rack each broker is in. `list_topics` leaves that out."""

from confluent_kafka import KafkaException

from partitioners.cluster.side import TIMEOUT, SideClient


def of_brokers(side: SideClient) -> dict[int, str] | KafkaException:
    """Leaves out brokers with no rack. This takes no right. A cluster with no admin calls gives no entry."""
    if not side.has_controller:
        return {}
    asked = {"cluster": side.admin().describe_cluster(request_timeout=TIMEOUT)}
    found = side.results(asked, TIMEOUT)["cluster"]
    return found if isinstance(found, KafkaException) else {n.id: n.rack for n in found.nodes if n.rack}
