"""The strategies, and the settings that choose among them."""

from typing import TYPE_CHECKING

from partitioners import lazy

if TYPE_CHECKING:
    from partitioners.strategies.base import Partitioner
    from partitioners.strategies.placement import Placement
    from partitioners.strategies.settings import create
else:
    __getattr__, __dir__ = lazy.exports(
        __name__, {".base": ["Partitioner"], ".placement": ["Placement"], ".settings": ["create"]}
    )

__all__ = ["Partitioner", "Placement", "create"]
