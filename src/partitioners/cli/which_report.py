"""What `which` prints. It is apart from the other reports, whose imports take far longer than the command."""

import os

from rich.cells import cell_len

from partitioners.analysis.where import CLIENTS
from partitioners.cli import display
from partitioners.cli.display import say, table

_ROOM_FOR_KEYS = 32


def which(found: dict[str, dict[str, int | None]], partitions: int, own: list[str]) -> None:
    keys, users = list(found), {**CLIENTS, **dict.fromkeys(own, "your settings")}
    say(f"Over {partitions:,} partitions:")
    widest = max(cell_len(display.key(os.fsencode(key))) for key in keys)
    across = max(_ROOM_FOR_KEYS // (widest + 2), 1)
    for first in range(0, len(keys), across):
        some = keys[first : first + across]
        say()
        columns = [
            "partitioner",
            *(">" + display.key(os.fsencode(key), 200) for key in some),
            "used by",
        ]
        cells = {
            name: ["any" if found[key][name] is None else found[key][name] for key in some] for name in users
        }
        table(columns, ([name, *cells[name], users[name]] for name in users))
