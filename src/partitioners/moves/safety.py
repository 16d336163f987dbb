"""Which growths keep order: those that move keys only onto the new partitions."""

from partitioners.errors import ConfigError
from partitioners.settings import assignments, values
from partitioners.strategies.native import Strategy


def check_growth(strategy: Strategy, before: int, after: int, *, force: bool) -> None:
    """Raise `ValueError` for a growth that the settings alone show to be unsafe."""
    values.integer("the count to grow to", after, least=1, most=assignments.MOST_PARTITIONS)
    for count in (before, after):
        try:
            strategy.check_count(count)
        except ConfigError as error:
            raise ConfigError(
                f"the settings cannot serve {count} partitions: {error}. {_safe_ways(before)}"
            ) from None
    movement = strategy.movement(before, after)
    if movement == "anywhere" and strategy.order != "none":
        raise unsafe(strategy, before, after)
    if movement == "unknown" and strategy.order == "subkey" and not force:
        raise ValueError(f"{strategy.name} reads more than the key, so it cannot be checked. Pass --force")


def unsafe(strategy: Strategy, before: int, after: int) -> ValueError:
    return ValueError(
        f"from {before} to {after} partitions, {strategy.name} would move keys between the old ones, "
        f"where their order cannot be kept. {_safe_ways(before)}"
    )


def _safe_ways(count: int) -> str:
    return (
        f"Safe ways: a multiple of {count}, such as {2 * count}, under java or another client's hash; "
        f"stable with partitioner.base={count}, which moves no key of java's today; "
        "weighted with a '*'; region by shares"
    )
