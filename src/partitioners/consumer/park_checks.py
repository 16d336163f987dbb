"""Refuses the settings under which parking would lose records, or their order."""

from partitioners.cluster import configs
from partitioners.cluster.side import SideClient
from partitioners.consumer.options import Options, log
from partitioners.errors import ConfigError

OWN_PARK_TOPIC = "the subscription covers the park topic {!r}, which only parking may read. Leave it out"
_KEEPS_ALL = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


def check(options: Options) -> None:
    if (park := options.park) is None:
        return
    if not isinstance(park, str) or not park.strip():
        raise ConfigError("park must be the name of a topic")
    if options.commits_first:
        raise ConfigError("at_most_once never runs a record again, so it takes no park topic")
    if options.order is None:
        raise ConfigError(
            "under order='partition' a failing record holds back its whole partition, and there are no "
            "other keys for park to let through. Order by key or by a field, or remove park"
        )
    if park in options.topics:
        raise ConfigError(OWN_PARK_TOPIC.format(park))
    if park == options.dead_letter:
        raise ConfigError("park and dead_letter must be two topics")


def check_topic(side: SideClient, topic: str) -> None:
    if not side.has_controller:  # the embedded cluster
        return
    found = configs.of_topic(side, topic)
    wanted = ",".join(f"{name}={value}" for name, value in _KEEPS_ALL.items())
    if found is None:
        text = "without DescribeConfigs, it is not known whether the park topic %r keeps records. It needs %s"
        log.warning(text, topic, wanted)
    elif wrong := [f"{n}={found[n]}" for n, value in _KEEPS_ALL.items() if found.get(n, value) != value]:
        raise ConfigError(
            f"the park topic {topic!r} has {' and '.join(wrong)}, so Kafka would delete records that are "
            f"still parked. Run: kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {topic} "
            f"--add-config {wanted}"
        )
