"""The strategies, and the settings that choose among them."""

from partitioners.strategies.base import Partitioner
from partitioners.strategies.placement import Placement
from partitioners.strategies.settings import create

__all__ = ["Partitioner", "Placement", "create"]
