"""What a producer believes about one topic, and when it changes its mind. No I/O and no clock."""

import enum
import logging
from collections.abc import Callable, Mapping

from confluent_kafka import KafkaError

from partitioners.cluster.topics import Description, Reply, ids_differ

# With no id to compare, a smaller count is believed once it has stood for this long.
_DOUBT = 5.0


class Cleanup(enum.Enum):
    UNKNOWN = enum.auto()
    DELETE = enum.auto()
    COMPACT = enum.auto()
    #: The cluster refuses to say.
    HIDDEN = enum.auto()


class TopicView:
    """Holds the last good partition count.

    A topic never shrinks, so a smaller count is either a restarting broker's mistake or a new topic
    under the old name. The topic's id tells them apart.
    """

    def __init__(self, name: str, say: Callable[..., None]) -> None:
        self.name = name
        self.count = 0
        self.leaderless: frozenset[int] = frozenset()
        self.leaders: tuple[int, ...] = ()
        #: Each broker's rack. None until the cluster has been asked, which only a rack-aware topic does.
        self.racks: Mapping[int, str] | None = None
        #: Whether records may be placed over `count`.
        self.usable = False
        #: Why the last reply was not believed, as a KafkaError code.
        self.error: int | None = None
        #: Empty until it is known, and where the cluster has no ids.
        self.topic_id = ""
        self.cleanup = Cleanup.UNKNOWN
        self.wants_description = False
        self._say = say
        self._smaller: Reply | None = None
        self._smaller_since = 0.0

    def on_reply(self, reply: Reply, now: float) -> None:
        if reply.error is not None:
            self.error = reply.error
            return
        is_repeat = self._smaller is not None and self._smaller.count == reply.count
        # librdkafka's refusal of the old count is proof too.
        is_proved = not self.usable or (is_repeat and now - self._smaller_since >= _DOUBT)
        if reply.count >= self.count or (is_proved and not self.topic_id):
            self.wants_description |= reply.count != self.count
            if self.racks is not None:  # a new leader may be a new broker
                self.wants_description |= not {*reply.leaders} <= {*self.leaders, *self.racks, -1}
            self._adopt(reply)
            return
        if not is_repeat:
            self._smaller_since = now
            text = "topic %r was reported with %d partitions; keeping %d unless it proves to be a new topic"
            self._say(logging.WARNING, text, self.name, reply.count, self.count)
        self.error, self._smaller, self.wants_description = KafkaError._UNKNOWN_PARTITION, reply, True

    def on_description(self, description: Description) -> None:
        is_new = ids_differ(self.topic_id, description.topic_id)
        if is_new and self._smaller is not None and self._smaller.count == description.count:
            self._adopt(self._smaller)
        # An id is kept only with the count that it belongs to.
        if description.count == self.count:
            self.topic_id = description.topic_id

    def on_cleanup(self, answer: bool | KafkaError) -> None:
        """Take whether the topic is compacted, or the cluster's refusal to say."""
        if isinstance(answer, bool):
            self.cleanup = Cleanup.COMPACT if answer else Cleanup.DELETE
        elif self.cleanup is Cleanup.UNKNOWN:
            self.cleanup = Cleanup.HIDDEN
            text = (
                "cannot tell whether topic %r is compacted (%s), so keys are sent to several partitions "
                "unchecked. Grant this client DescribeConfigs on the topic"
            )
            self._say(logging.WARNING, text, self.name, answer.str())

    def on_racks(self, racks: Mapping[int, str] | None) -> None:
        """Take the brokers' racks, or None if the cluster did not say. One that is away keeps its rack."""
        self.racks = {**(self.racks or {}), **(racks or {})}

    def on_refusal(self) -> None:
        """librdkafka refused a record placed over `count`, so it knows something newer."""
        self.usable = False

    def _adopt(self, reply: Reply) -> None:
        if self.count not in (0, reply.count):
            self._say(
                logging.WARNING, "topic %r went from %d to %d partitions", self.name, self.count, reply.count
            )
        self.count, self.leaderless, self.leaders = reply.count, reply.leaderless, reply.leaders
        self.usable, self.error, self._smaller = True, None, None
