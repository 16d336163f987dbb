"""Chooses a run's fate for records that are out of retries."""

import contextlib
from collections.abc import Callable, Iterator

from partitioners.consumer.burial import Burial
from partitioners.consumer.dead_letters import DeadLetters
from partitioners.consumer.fates import Fate, OnRefusal, Stop
from partitioners.consumer.options import Options
from partitioners.consumer.parts import Parts


@contextlib.contextmanager
def for_run(options: Options, on_refusal: OnRefusal) -> Iterator[Callable[[Parts], Fate]]:
    """Yield what makes the fate of each of the run's connections."""
    if options.dead_letter is None:
        yield Stop
        return
    with DeadLetters(options) as letters:
        yield lambda parts: Burial(parts, on_refusal, letters)
