"""What changes a cluster. It needs the `cli` extra."""

from partitioners.admin.applying import ChangePlan, Outcome, apply
from partitioners.admin.balancing import Balance, balance, keep_balanced
from partitioners.admin.growing import grow
from partitioners.admin.showing import Status, show
from partitioners.analysis.growing import Growth, plan_growth

__all__ = [
    "Balance",
    "ChangePlan",
    "Growth",
    "Outcome",
    "Status",
    "apply",
    "balance",
    "grow",
    "keep_balanced",
    "plan_growth",
    "show",
]
