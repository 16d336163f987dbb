"""What a producer believes about one topic, and when it changes its mind. No I/O and no clock."""

import logging
from dataclasses import dataclass

from confluent_kafka import KafkaError

log = logging.getLogger("partitioners")


@dataclass(frozen=True)
class Reply:
    """The cluster's answer about a topic: its partitions, or the code of an error."""

    count: int = 0
    leaderless: frozenset[int] = frozenset()
    error: int | None = None


@dataclass(frozen=True)
class Description:
    """What only an admin client can see of a topic."""

    topic_id: str
    count: int
    #: None if it was not asked, or not shown.
    compacted: bool | None = None


class TopicView:
    """Holds the last good partition count.

    A topic never shrinks, so a smaller count is either a restarting broker's mistake or a new topic
    under the old name. Only the topic's id tells them apart.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.count = 0
        self.leaderless: frozenset[int] = frozenset()
        #: Whether records may be placed over `count`.
        self.usable = False
        #: Why the last reply was not believed, as a KafkaError code.
        self.error: int | None = None
        self.topic_id: str | None = None
        self.compacted = False
        self.wants_description = False
        self._smaller: Reply | None = None

    def on_reply(self, reply: Reply) -> None:
        if reply.error is not None:
            self.error = reply.error
        elif reply.count >= self.count or (not self.usable and self.topic_id is None):
            # With no id to compare, librdkafka's refusal of the old count is the proof of a new topic.
            self.wants_description |= reply.count != self.count
            self._adopt(reply)
        else:
            if self._smaller is None:
                log.warning(
                    "topic %r was reported with %d partitions; keeping %d unless it proves to be a new topic",
                    *(self.name, reply.count, self.count),
                )
            self.error = KafkaError._UNKNOWN_PARTITION
            self._smaller = reply
            self.wants_description = True

    def on_description(self, description: Description) -> None:
        recreated = self.topic_id not in (None, description.topic_id)
        if recreated and self._smaller is not None and self._smaller.count == description.count:
            self._adopt(self._smaller)
        if description.compacted is not None:
            self.compacted = description.compacted
        # An id is kept only with the count that it belongs to.
        if description.count == self.count:
            self.topic_id = description.topic_id

    def on_refusal(self) -> None:
        """librdkafka refused a record placed over `count`, so it knows something newer."""
        self.usable = False

    def _adopt(self, reply: Reply) -> None:
        if self.count not in (0, reply.count):
            log.warning("topic %r went from %d to %d partitions", self.name, self.count, reply.count)
        self.count, self.leaderless = reply.count, reply.leaderless
        self.usable, self.error, self._smaller = True, None, None
