"""The settings for one look at a cluster."""

from collections.abc import Mapping
from typing import Any

from partitioners.cluster.tokens import sharing_tokens
from partitioners.settings.client import servers
from partitioners.settings.names import split

#: How long to wait for the first answer, in seconds.
PATIENCE = 10.0


def client_config(settings: Mapping[str, Any]) -> dict[str, Any]:
    config = sharing_tokens(split(settings)[2])
    if not servers(config):
        raise ValueError("no broker is given: use -b HOST:PORT, or the setting bootstrap.servers")
    return {"log_level": 0, **config, "allow.auto.create.topics": False}
