"""Reads the manual's table of rights, and grants a row of it to a principal that has no other."""

import re
import uuid
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from tests.guarantees.tool import GROWTH_TOPIC

_PAGE = Path(__file__).parents[2] / "docs/security.md"


def documented():
    """Map each feature to its rights, such as "Write on the topic"."""
    table = _PAGE.read_text().split("| Feature | Rights |\n| --- | --- |\n")[1].split("\n\n")[0]
    rows = (row.strip("| ").split(" | ") for row in table.splitlines())
    return {feature: rights.split("; ") for feature, rights in rows}


def grant(kafka, rights):
    """Return a new principal's name, which its topic, group and transactional id have too."""
    name = f"only-{uuid.uuid4().hex[:12]}"
    resources = {
        "the topic": (ResourceType.TOPIC, name),
        "the group": (ResourceType.GROUP, name),
        "the transactional id": (ResourceType.TRANSACTIONAL_ID, name),
        "the dead-letter topic": (ResourceType.TOPIC, f"{name}.dead"),
        "`TOPIC.placement`": (ResourceType.TOPIC, f"{name}.placement"),
        "each group that reads it": (ResourceType.GROUP, name),
        f"`{GROWTH_TOPIC}`": (ResourceType.TOPIC, GROWTH_TOPIC),
    }
    for right in rights:
        operation, resource = right.split(" on ")
        allowed = AclOperation[re.sub(r"\B(?=[A-Z])", "_", operation).upper()], AclPermissionType.ALLOW
        binding = AclBinding(*resources[resource], ResourcePatternType.LITERAL, f"User:{name}", "*", *allowed)
        kafka.admin.create_acls([binding])[binding].result()
    return name
