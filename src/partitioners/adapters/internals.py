"""Checks the private names that the adapters lean on, so that a release without one fails as it starts."""

from partitioners.errors import ConfigError


def require(package: str, owner: object, *names: str) -> None:
    """Overriding or assigning a name that has gone would raise nothing, and do nothing."""
    for name in names:
        if not hasattr(owner, name):
            kind = owner if isinstance(owner, type) else type(owner)
            raise unsupported(package, f"its {kind.__name__} has no {name}")


def unsupported(package: str, cause: str) -> ConfigError:
    return ConfigError(
        f"partitioners cannot work with this release of {package}: {cause}. "
        f"Upgrade kafka-partitioners, or go back to an earlier {package}"
    )
