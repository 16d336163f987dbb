from partitioners._native.rules.guide import Guide
from partitioners._native.send.ledger import Ledger

class QueueGuide(Guide):
    def __init__(
        self,
        ledger: Ledger,
        leaders: tuple[int, ...],
        in_rack: frozenset[int],
        *,
        is_adaptive: bool,
        timeout_ms: float,
        linger_ms: float,
        sticky_bytes: int,
    ) -> None: ...
