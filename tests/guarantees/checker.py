"""The one judge of loss, repeats and order.

`sent` maps each key to its records' values, which differ, in the order that must be kept. `handled` lists
(key, value) pairs in the order that they took effect.
"""

import enum
from collections import defaultdict


class Fault(enum.Enum):
    LOST = "never handled"
    UNSENT = "handled but never sent"
    REPEATED = "handled again"
    OVERTAKEN = "first handled after a later record of their key"
    BAD_REPLAY = "passed over by a replay, which must go on in order to the key's last record"


#: What each promise tolerates.
EXACTLY_ONCE = frozenset()
AT_LEAST_ONCE = frozenset({Fault.REPEATED})
#: A consumer that has lost its partition may still run handlers beside its successor's.
AT_LEAST_ONCE_WITH_OVERLAP = AT_LEAST_ONCE | {Fault.BAD_REPLAY}


def faults(sent, handled):
    """Map each kind of fault that occurred to its (key, value) pairs."""
    by_key, found = defaultdict(list), defaultdict(list)
    for key, value in handled:
        by_key[key].append(value)
    for key in dict.fromkeys([*sent, *by_key]):
        for fault, value in _faults_of_one_key(sent.get(key, []), by_key[key]):
            found[fault].append((key, value))
    return dict(found)


def check(sent, handled, promise, in_doubt=frozenset()):
    """`in_doubt` has the pairs whose producer died before it heard of them. Nothing is promised of those."""
    handled = [record for record in handled if record not in in_doubt]
    assert any(sent.values()), "nothing was sent, so nothing was shown"
    broken = {fault: records for fault, records in faults(sent, handled).items() if fault not in promise}
    if broken:
        lines = (f"{len(records)} {fault.value}, such as {records[:5]}" for fault, records in broken.items())
        raise AssertionError("\n".join(lines))


def _faults_of_one_key(sent, handled):
    places = {value: place for place, value in enumerate(sent)}
    assert len(places) == len(sent), "a key's values must differ"
    seen, furthest, replayed = set(), -1, None
    for value in handled:
        place = places.get(value)
        if place is None:
            yield Fault.UNSENT, value
            continue
        if replayed is not None and place > replayed + 1:
            yield Fault.BAD_REPLAY, sent[replayed + 1]
        if place in seen:
            yield Fault.REPEATED, value
        elif place < furthest:
            yield Fault.OVERTAKEN, value
        replayed = place if place in seen and place < furthest else None
        furthest = max(furthest, place)
        seen.add(place)
    if replayed is not None:
        yield Fault.BAD_REPLAY, sent[replayed + 1]
    yield from ((Fault.LOST, value) for place, value in enumerate(sent) if place not in seen)
