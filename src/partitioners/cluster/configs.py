"""A topic's settings on the broker."""

from confluent_kafka import KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType

from partitioners.cluster import topics
from partitioners.cluster.side import TIMEOUT, SideClient
from partitioners.errors import reason_for


def of_topic(side: SideClient, topic: str) -> dict[str, str] | None:
    """Return None without the right DescribeConfigs."""
    topics.find_live_broker(side, [topic], TIMEOUT)
    asked = side.admin().describe_configs(
        [ConfigResource(ResourceType.TOPIC, topic)], request_timeout=TIMEOUT
    )
    (found,) = side.results(asked, TIMEOUT).values()
    if not isinstance(found, KafkaException):
        return {name: entry.value for name, entry in found.items() if entry.value is not None}
    if reason_for(found.args[0].code()) == "forbidden":
        return None
    raise found
