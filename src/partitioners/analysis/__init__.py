"""Skew, movement and topic audits. It needs the `cli` extra."""

from typing import Any

from partitioners.analysis.auditing import Audit, audit
from partitioners.analysis.counts import KeyCounts
from partitioners.analysis.files import count_file
from partitioners.analysis.fit import Fit
from partitioners.analysis.growing import Growth, plan_growth
from partitioners.analysis.planning import Plan, plan
from partitioners.analysis.topic_planning import plan_topic
from partitioners.analysis.topics import count_topic
from partitioners.analysis.where import which

__all__ = [
    "Audit",
    "Fit",
    "Growth",
    "KeyCounts",
    "Plan",
    "audit",
    "count_file",
    "count_topic",
    "plan",
    "plan_growth",
    "plan_topic",
    "which",
]


def __getattr__(name: str) -> Any:
    """`grow` changes a cluster, so its code is in `partitioners.admin`."""
    if name != "grow":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from partitioners.admin import grow

    return grow
