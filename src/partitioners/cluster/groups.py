"""What a consumer group's members have been assigned."""

from confluent_kafka import ConsumerGroupState

from partitioners.cluster.side import TIMEOUT, SideClient, required


def assigned_topics(side: SideClient, member_id: str | None) -> set[str] | None:
    """Return the topics of the whole group, or None until it is stable with this member in it."""
    asked = side.admin().describe_consumer_groups([side.group], request_timeout=TIMEOUT)
    group = required(side.results(asked, TIMEOUT))[side.group]
    if group.state != ConsumerGroupState.STABLE or all(m.member_id != member_id for m in group.members):
        return None
    return {each.topic for member in group.members for each in member.assignment.topic_partitions}
