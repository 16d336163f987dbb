"""What order a growth keeps on a topic that is not managed."""

from partitioners.errors import ConfigError
from partitioners.settings import assignments, values
from partitioners.strategies.native import Strategy


def check_growth(strategy: Strategy, before: int, after: int, *, force: bool) -> None:
    """Raise `ValueError` for a growth that the settings cannot serve, or that cannot be checked."""
    values.integer("the count to grow to", after, least=1, most=assignments.MOST_PARTITIONS)
    for count in (before, after):
        try:
            strategy.check_count(count)
        except ConfigError as error:
            raise ConfigError(
                f"the settings cannot serve {count} partitions: {error}. {_safe_ways(before)}"
            ) from None
    is_unknown = strategy.movement(before, after) == "unknown"
    if is_unknown and not strategy.reads_only_keys and not force:
        reads = "objects" if strategy.reads_objects else "more than the key"
        raise ValueError(f"{strategy.name} reads {reads}, so it cannot be checked. Pass --force")


def order_not_kept(strategy: Strategy, before: int, after: int, *, is_between_old: bool) -> list[str]:
    """Name each case in which a key's records can be handled out of order."""
    if strategy.order == "none" or strategy.movement(before, after) == "none":
        return []
    restarted = "a producer that restarts across the growth, since keys move between the old partitions"
    return [
        "two producers that hand a key over within about 10 s of the growth",
        *[restarted] * is_between_old,
        "producers and consumers of other clients",
    ]


def needs_consent(name: str, before: int, after: int) -> ValueError:
    return ValueError(
        f"from {before} to {after} partitions, {name} would move keys between the old ones, where a "
        "restarted producer's order cannot be kept. Make the topic managed with `partitioners apply`, "
        f"or pass --force. {_safe_ways(before)}"
    )


def _safe_ways(count: int) -> str:
    return (
        f"Safe ways: a multiple of {count}, such as {2 * count}, under java or another client's hash; "
        f"stable with partitioner.base={count}, which moves no key of java's today; "
        "weighted with a '*'; region by shares"
    )
