"""Random scripts of calls on a producer. A step is a method of `Player` with its arguments."""

import array
import enum
import random
from collections import OrderedDict, namedtuple

#: Keyless records are spread at random, so they go to the topic with one partition, or name their own.
TOPICS = {"orders": 3, "single": 1}
LARGEST = 2000
FLUSH = ("drain", "flush", 30)
Pair = namedtuple("Pair", "name value")


class Text(str):
    pass


class Blob(bytes):
    pass


class Number(enum.IntEnum):
    ONE = 1


# For each argument: what most records have, and then the odd forms, sound or not.
_VALUES = (
    [None, b"", "", b"paid", "päid", b"\0\xff", "a\0b", bytes(700)],
    [
        Text("t"),
        Blob(b"b"),
        bytes(LARGEST),
        "\ud800",
        7,
        [],
        bytearray(b"v"),
        memoryview(b"v"),
        array.array("b"),
    ],
)
_KEYS = (
    [b"", "", "TT0124", b"kafka", "thingäöü", "🔑", b"\x80\0", "a\0b", "1", "2", "3"],
    [Text("t"), Blob(b"b"), bytes(LARGEST), "\ud800", 7, 1.5, ["k"]],
)
_PARTITIONS = (
    [0, 1, 2, -1],
    [3, 64, 2**31 - 1, 2**31, 2**70, -2, -(2**40), True, Number.ONE, 1.0, -1.0, "1", []],
)
_TIMESTAMPS = [0, 1, 1_700_000_000_000], [-1, -5, 2**62, 2**63, True, Number.ONE, 1.5, "now"]
# No name here is a lone surrogate, which crashes the stock call.
_HEADERS = (
    [None, {}, [], {"a": "1"}, {"a": b"1", "é": None, "": ""}, [("a", b"1"), ("a", "ü"), ("b", None)]],
    [
        *(OrderedDict(a="1"), [Pair("a", "1")], {Text("a"): Text("1")}, {"a": Blob(b"1")}, {b"a": b"1"}),
        *({"a\0b": "1"}, {"a": "1\0002"}, {"a": b"1\0002"}, {"a": bytes(LARGEST)}, {"a": "\ud800"}),
        *({"a": 1}, {1: "a"}, {None: "a"}, {"a": bytearray(b"1")}, [("a", "1"), ("b", 2)]),
        *([["a", "1"]], [("a",)], [("a", "1", "2")], [None], (("a", "1"),), "a", 0, ()),
    ],
)
_ODD_TOPICS = [Text("single"), None, 7, b"single", "sin\0gle", "\ud800"]
_FORMS = {
    "value": _VALUES,
    "key": _KEYS,
    "partition": _PARTITIONS,
    "timestamp": _TIMESTAMPS,
    "headers": _HEADERS,
}
ODD_ARGUMENTS = [(name, form) for name, (_, odd) in _FORMS.items() for form in odd]
ODD_ARGUMENTS += [("topic", topic) for topic in _ODD_TOPICS]


def script(seed, *, steps=150, odd=True, callbacks=(), batches=True, transactions=False):
    """`callbacks` has the manners that a record's own callback may have: note, raise or produce."""
    dice = random.Random(seed)
    menu = {_produce: 20, _produce_oddly: 12 * odd, _observe: 6, _flush: 1, _batch: 2 * batches}
    menu |= {_transact: 3} if transactions else {_purge: 2, _refused_by_the_broker: 0.5}
    found = [("call", "init_transactions", 30), ("call", "begin_transaction")] if transactions else []
    found.append(("warm_up",))
    for write in dice.choices(list(menu), list(menu.values()), k=steps):
        found += write(dice, callbacks)
    return [*found, FLUSH]


def _produce(dice, callbacks):
    record = {"topic": dice.choice(list(TOPICS))}
    for name, (usual, _) in _FORMS.items():
        if name in ("key", "value") or dice.random() < 0.35:
            record[name] = dice.choice(usual)
    if record["topic"] == "single" and dice.random() < 0.3:
        record["key"] = None
    if callbacks and dice.random() < 0.25:
        record[dice.choice(["callback", "on_delivery"])] = dice.choice(callbacks)
    return [("produce", record)]


def _produce_oddly(dice, callbacks):
    """Only one argument is odd, since of two faults either may be named."""
    [(_, record)], (name, form) = _produce(dice, callbacks), dice.choice(ODD_ARGUMENTS)
    return [("produce", record | {name: form})]


def _batch(dice, callbacks):
    """Only sound messages, with none of the fields that the stock call ignores."""
    values = [*_VALUES[0], bytes(LARGEST + 1)]
    messages = [
        {"key": dice.choice(_KEYS[0]), "value": dice.choice(values)} for _ in range(dice.randrange(5))
    ]
    topic, options = dice.choice(list(TOPICS)), dice.choice([{}, {"partition": 0}])
    if callbacks and dice.random() < 0.5:
        options["on_delivery"] = dice.choice(callbacks)
    return [("produce_batch", topic, messages, options)]


def _observe(dice, _):
    return [dice.choice([("length",), ("length",), ("call", "poll", 0)])]


def _flush(*_):
    return [FLUSH, ("length",)]


def _purge(dice, _):
    return [("purge", dice.random() < 0.7), ("length",)]


def _refused_by_the_broker(dice, callbacks):
    records = [{"topic": "single", "key": str(n), "value": dice.choice(_VALUES[0])} for n in range(3)]
    if callbacks:
        dice.choice(records)["on_delivery"] = dice.choice(callbacks)
    error = dice.choice(["MSG_SIZE_TOO_LARGE", "INVALID_RECORD"])
    sends = [("produce", record) for record in [{"topic": "single"}, *records]]
    return [FLUSH, ("fail_next_request", error), *sends, FLUSH]


def _transact(dice, _):
    end = dice.choice([("drain", "commit_transaction", 30), ("abort",)])
    outside = [("produce", {"topic": "single"})] * dice.randrange(2)
    return [end, ("length",), *outside, ("call", "begin_transaction")]
