"""Chooses a run's fate for records that are out of retries."""

import contextlib
from collections.abc import Callable, Iterator

from partitioners.consumer import park_checks
from partitioners.consumer.burial import Burial
from partitioners.consumer.dead_letters import DeadLetters
from partitioners.consumer.fates import Fate, OnRefusal, Stop
from partitioners.consumer.options import Options
from partitioners.consumer.parking import open_parking
from partitioners.consumer.parts import Parts


@contextlib.contextmanager
def for_run(options: Options, on_refusal: OnRefusal) -> Iterator[Callable[[Parts], Fate]]:
    """Yield what makes the fate of each of the run's connections."""
    park_checks.check(options)
    with contextlib.nullcontext() if options.dead_letter is None else DeadLetters(options) as letters:

        def make(parts: Parts) -> Fate:
            burial = None if letters is None else Burial(parts, on_refusal, letters)
            return (
                (burial or Stop(parts)) if options.park is None else open_parking(parts, on_refusal, burial)
            )

        yield make
