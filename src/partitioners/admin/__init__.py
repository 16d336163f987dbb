"""What changes a cluster. It needs the `cli` extra."""

from partitioners.admin.growing import grow
from partitioners.analysis.growing import Growth, plan_growth

__all__ = ["Growth", "grow", "plan_growth"]
