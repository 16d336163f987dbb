"""The compiled core. Its sources are in src/_native."""

from importlib.util import find_spec

if find_spec(f"{__name__}.rules.rule") is None:
    raise ImportError(
        "the compiled core of kafka-partitioners is missing, or was built for another Python. "
        "Install the package with this Python's pip (`pip install .` in a checkout, which needs a C compiler)"
    )
