from collections.abc import Callable

from partitioners._native.rules.rule import Rule
from partitioners._native.send.ledger import Ledger
from partitioners._native.send.passage import Passage
from partitioners._native.send.tally import Tally
from partitioners.records import Data, Headers

class Route:
    def __init__(
        self,
        rule: Rule,
        partitions: int,
        edition: int,
        leaderless: bytes,
        tally: Tally,
        ledger: Ledger,
        passage: Passage,
        key_refusal: Callable[[], Exception] | None,
    ) -> None: ...
    @property
    def partitions(self) -> int: ...
    @property
    def rule(self) -> Rule: ...
    @property
    def edition(self) -> int: ...
    def place(self, key: Data, value: Data, headers: Headers | None) -> int: ...
    def locate(self, key: Data, value: Data, headers: Headers | None) -> int | None: ...
