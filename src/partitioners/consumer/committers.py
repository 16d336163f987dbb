"""Chooses how a connection commits."""

from partitioners.consumer.commits import Commits
from partitioners.consumer.parts import Parts


def for_run(parts: Parts) -> Commits:
    return Commits(parts)
