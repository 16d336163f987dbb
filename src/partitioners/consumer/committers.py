"""Chooses how a connection commits."""

from partitioners.consumer.commits import Commits
from partitioners.consumer.kafka_store import KafkaStore
from partitioners.consumer.kafka_store_commits import KafkaCommits
from partitioners.consumer.parts import Parts


def for_run(parts: Parts) -> Commits:
    store = parts.options.store
    return KafkaCommits(parts, store) if isinstance(store, KafkaStore) else Commits(parts)
