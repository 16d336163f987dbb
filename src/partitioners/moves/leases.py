"""A managed producer's lease: its promise to read the changes again before it runs out."""

import dataclasses
from dataclasses import dataclass

from partitioners.cluster.logs import Record
from partitioners.moves import forms
from partitioners.strategies import choice

LONGEST_MS = choice.LONGEST_LEASE_MS
#: How many times a lease is written within its length.
RENEWALS = 3
#: All leases share it, so compaction removes those that have run out, and a dead producer leaves nothing.
KEY = b"lease"


@dataclass(frozen=True)
class Lease:
    #: Random, and new for each Producer.
    producer: str
    #: Tells people which one it is: its client.id, host and process.
    name: str
    #: From just before it was written. 0 gives the lease up, once nothing is on its way.
    length_ms: int
    #: The offset of the cut that it places by, if it has read one.
    cut: int | None = None
    #: The offset of the proposal that it is ready for.
    ready: int | None = None
    #: How many of the topic's records have been acknowledged to it. Others show a writer with no lease.
    sent: int = 0
    #: How many more are on their way, and so may be stored already.
    backlog: int = 0
    #: The offset of the latest roll call that it had read before it counted them.
    roll_call: int | None = None

    def encode(self) -> bytes:
        return forms.encode(dataclasses.asdict(self))

    @classmethod
    def decode(cls, record: Record) -> "Lease":
        """Raises `forms.Malformed`, or `forms.TooNew`."""
        form = forms.Form(record.value)
        return cls(
            form.text("producer"),
            form.text("name"),
            form.number("length_ms", most=LONGEST_MS),
            form.number_or_none("cut"),
            form.number_or_none("ready"),
            form.number("sent"),
            form.number_or_none("backlog") or 0,
            form.number_or_none("roll_call"),
        )
