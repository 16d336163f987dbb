"""Skew, movement and topic audits. It needs the `cli` extra."""

from partitioners.analysis.auditing import Audit, audit
from partitioners.analysis.counts import KeyCounts
from partitioners.analysis.files import count_file
from partitioners.analysis.growing import Growth, grow, plan_growth
from partitioners.analysis.planning import Plan, plan
from partitioners.analysis.topics import count_topic
from partitioners.analysis.where import which

__all__ = [
    "Audit",
    "Growth",
    "KeyCounts",
    "Plan",
    "audit",
    "count_file",
    "count_topic",
    "grow",
    "plan",
    "plan_growth",
    "which",
]
