"""What changes a cluster. It needs the `cli` extra."""

from typing import TYPE_CHECKING

from partitioners import lazy

if TYPE_CHECKING:
    from partitioners.admin.applying import ChangePlan, Outcome, apply
    from partitioners.admin.balancing import Balance, balance, keep_balanced
    from partitioners.admin.growing import grow
    from partitioners.admin.offsets import OffsetsPlan, Standing, move_offsets, show_offsets, skip_record
    from partitioners.admin.parked_keys import ParkedKey, ParkedKeys, list_parked, retry_parked, skip_parked
    from partitioners.admin.showing import Status, show
    from partitioners.analysis.growing import Growth, plan_growth
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            ".applying": ["ChangePlan", "Outcome", "apply"],
            ".balancing": ["Balance", "balance", "keep_balanced"],
            ".growing": ["grow"],
            ".offsets": ["OffsetsPlan", "Standing", "move_offsets", "show_offsets", "skip_record"],
            ".parked_keys": ["ParkedKey", "ParkedKeys", "list_parked", "retry_parked", "skip_parked"],
            ".showing": ["Status", "show"],
            "partitioners.analysis.growing": ["Growth", "plan_growth"],
        },
    )

__all__ = [
    "Balance",
    "ChangePlan",
    "Growth",
    "OffsetsPlan",
    "Outcome",
    "ParkedKey",
    "ParkedKeys",
    "Standing",
    "Status",
    "apply",
    "balance",
    "grow",
    "keep_balanced",
    "list_parked",
    "move_offsets",
    "plan_growth",
    "retry_parked",
    "show",
    "show_offsets",
    "skip_parked",
    "skip_record",
]
