"""Why and how urgently a run ends."""

from collections.abc import Callable


class Stopping:
    """Takes no lock, since a signal handler uses it."""

    def __init__(self) -> None:
        self.is_asked = False
        #: Running handlers are not waited for.
        self.is_hurried = False
        #: The first error, which `run` raises.
        self.failure: BaseException | None = None
        self.on_ask: Callable[[], None] = lambda: None

    def ask(self, *, at_once: bool = False) -> None:
        self.is_asked, self.is_hurried = True, self.is_hurried or at_once
        self.on_ask()

    def fail(self, error: BaseException) -> None:
        self.failure = self.failure or error
        self.ask()
