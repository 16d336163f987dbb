"""Skew, movement and topic audits. It needs the `cli` extra."""

from typing import TYPE_CHECKING

from partitioners import lazy

if TYPE_CHECKING:
    from partitioners.analysis.auditing import Audit, audit
    from partitioners.analysis.counts import KeyCounts
    from partitioners.analysis.files import count_file
    from partitioners.analysis.fit import Fit
    from partitioners.analysis.growing import Growth, plan_growth
    from partitioners.analysis.planning import Plan, plan
    from partitioners.analysis.topic_planning import plan_topic
    from partitioners.analysis.topics import count_topic
    from partitioners.analysis.where import which
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            ".auditing": ["Audit", "audit"],
            ".counts": ["KeyCounts"],
            ".files": ["count_file"],
            ".fit": ["Fit"],
            ".growing": ["Growth", "plan_growth"],
            ".planning": ["Plan", "plan"],
            ".topic_planning": ["plan_topic"],
            ".topics": ["count_topic"],
            ".where": ["which"],
        },
    )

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
