"""What was sent, and whether a group handled it as promised. It knows nothing of how."""

import math
from collections import defaultdict
from dataclasses import dataclass


class Broken(AssertionError):
    """A promise was not kept."""


class Reordered(Broken):
    pass


class Lost(Broken):
    pass


class Stalled(Broken):
    pass


@dataclass(eq=False, slots=True)
class Sent:
    key: int | None
    #: A producer and its restart have one name where they are promised one order.
    producer: str
    number: int
    sent_at: float
    acknowledged_at: float = math.inf
    #: Its producer was told so. It has no order, though it may be stored.
    has_failed: bool = False
    #: It had been placed, and was not yet acknowledged, when its producer's lease ran out.
    is_late: bool = False
    is_kept: bool = False


def check_order(group, handled, *, across_producers, late_ones):
    """A crash repeats records, and the repeats keep order too. Without `late_ones`, those may be anywhere."""
    _check_once(group, list(dict.fromkeys(handled)), across_producers, late_ones)
    if len(last_times := list(dict.fromkeys(reversed(handled)))) < len(handled):
        _check_once(f"{group}, in its repeats,", last_times[::-1], across_producers, late_ones)


def _check_once(group, handled, across_producers, late_ones):
    later_by_key = defaultdict(list)
    for record in reversed(handled):
        if record.key is None or record.has_failed or (record.is_late and not late_ones):
            continue
        for later in later_by_key[record.key]:
            if later.producer == record.producer:
                is_promised = later.number < record.number
            else:
                is_timely = not (later.is_late or record.is_late)
                is_promised = across_producers and is_timely and later.acknowledged_at < record.sent_at
            if is_promised:
                raise Reordered(f"{group} handled {record} before {later}")
        later_by_key[record.key].append(record)


def check_complete(group, handled, visible):
    if missing := set(visible).difference(handled):
        raise Lost(f"{group} never handled {min(missing, key=lambda record: record.number)}")
