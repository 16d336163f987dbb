"""Which of a partition's records run one at a time."""

from confluent_kafka import Message

from partitioners._native.rules.fields import Field


def lane_of(message: Message, order: Field | None) -> bytes | None:
    """With no `order`, the partition is one lane. So are its keyless records."""
    if order is None:
        return None
    key = message.key()
    name = order.read(key, message.value(), message.headers())
    if name is None and key is not None:
        raise ValueError(f"this keyed record lacks the field {order.name}, which it is ordered by")
    return name
