"""The header that stops a partition until the group has handled given offsets of other partitions."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from partitioners.cluster.topics import ids_differ
from partitioners.moves import forms

FENCE_HEADER = "partitioners.fence"
#: With more partitions to name, a fence points to where they are named, so that its size stays flat.
MOST_NAMED = 64


@dataclass(frozen=True)
class Fence:
    """Every offset that it names was written before it, so fences cannot wait for each other in a circle."""

    topic: str
    #: Empty if the producer did not know it.
    topic_id: str
    #: For each partition, the offset before which the group must have handled everything.
    after: Mapping[int, int] = field(default_factory=dict)
    #: In place of `after`: the offset of the cut that has it, in the topic's log of changes.
    cut: int | None = None

    def is_about(self, topic: str, topic_id: str) -> bool:
        """Mirrors and services copy headers to other topics, where the offsets mean nothing."""
        return self.topic == topic and not ids_differ(self.topic_id, topic_id)

    def header(self) -> tuple[str, bytes]:
        body = {"after": dict(self.after)} if self.cut is None else {"cut": self.cut}
        return FENCE_HEADER, forms.encode({"topic": self.topic, "topic_id": self.topic_id, **body})

    @classmethod
    def decode(cls, value: bytes | None) -> "Fence":
        """Raises `forms.Malformed`, or `forms.TooNew`."""
        form = forms.Form(value)
        topic, topic_id = form.text("topic"), form.text("topic_id")
        if "cut" in form:
            return cls(topic, topic_id, cut=form.number("cut"))
        return cls(topic, topic_id, form.offsets("after"))


def joined(*afters: Mapping[int, int]) -> dict[int, int]:
    """Return the offsets that meet all of these. An offset of 0 asks for nothing, and is left out."""
    partitions = sorted({partition for after in afters for partition in after if after[partition]})
    return {partition: max(after.get(partition, 0) for after in afters) for partition in partitions}
