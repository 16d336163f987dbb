"""The target for the native column reader: Arrow arrays whose contents lie, in buffers of the exact size.

The C interface gives no sizes. So lengths are true, and so is the last offset, which stands for a size.
"""

import contextlib
import ctypes
import struct
from ctypes import c_char_p, c_int64, c_void_p
from itertools import pairwise

from partitioners import create

LIBC = ctypes.CDLL(None)
LIBC.malloc.restype, LIBC.free.argtypes = c_void_p, [c_void_p]
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
# Called with an address, it does nothing that matters. The buffers are freed by their `Memory`.
RELEASE = ctypes.cast(LIBC.getpid, c_void_p).value
INTEGERS = {"c": "b", "C": "B", "s": "h", "S": "H", "i": "i", "I": "I", "l": "q", "L": "Q"}
NAMES = ("java", "consistent", "fnv1a", "murmur3", "sarama", "kafkajs_legacy", "java_hashcode")
STRATEGIES = [create(name) for name in NAMES] + [
    create({"partitioner": "java", "partitioner.route.by": "prefix", "partitioner.pins": "a=1"}),
    create({"partitioner": "stable", "partitioner.base": 5}),
    create({"partitioner": "region", "partitioner.regions": "a=0-3; *"}),
    create({"partitioner": "weighted", "partitioner.weights": "0=3; *=1"}),
]
#: Stands for a row that points outside its buffers.
BAD = object()


class Schema(ctypes.Structure):
    _fields_ = [
        *[(name, c_char_p) for name in ("format", "name", "metadata")],
        *[(name, c_int64) for name in ("flags", "n_children")],
        *[(name, c_void_p) for name in ("children", "dictionary", "release", "private_data")],
    ]


class Array(ctypes.Structure):
    _fields_ = [
        *[(name, c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")],
        *[(name, c_void_p) for name in ("buffers", "children", "dictionary", "release", "private_data")],
    ]


class Memory(contextlib.ExitStack):
    def copy(self, data):
        address = LIBC.malloc(len(data))
        self.callback(LIBC.free, address)
        ctypes.memmove(address, data, len(data))
        return address


class Column:
    """`rows` has what each row means, by the specification. The first `skipped` are sliced off."""

    def __init__(self, dice, memory, form, rows, buffers, dictionary=None):
        skipped = dice.below(min(len(rows), 9) + 1)
        nulls = {dice.below(len(rows)) for _ in range(dice.below(3))} if rows else set()
        valid = sum(1 << row for row in range(len(rows)) if row not in nulls).to_bytes((len(rows) + 7) // 8)
        addresses = [memory.copy(valid[::-1]) if nulls else 0, *map(memory.copy, buffers)]
        self.rows = [None if row in nulls else meant for row, meant in enumerate(rows)][skipped:]
        self.is_sound = BAD not in rows and (dictionary is None or dictionary.is_sound)
        self.schema = Schema(form.encode(), release=RELEASE)
        self.array = Array(len(self.rows), -1, skipped, len(addresses), release=RELEASE)
        self.array.buffers, self._dictionary = memory.copy(packed("Q", addresses)), dictionary
        if dictionary:
            self.schema.dictionary = ctypes.addressof(dictionary.schema)
            self.array.dictionary = ctypes.addressof(dictionary.array)

    def __arrow_c_array__(self, requested_schema=None):
        schema = new_capsule(ctypes.addressof(self.schema), b"arrow_schema", None)
        return schema, new_capsule(ctypes.addressof(self.array), b"arrow_array", None)


def packed(code, numbers):
    return struct.pack(f"={len(numbers)}{code}", *numbers)


def wrapped(code, number):
    size = struct.calcsize(f"={code}")
    return struct.unpack(f"={code}", (number % 256**size).to_bytes(size, "little"))[0]


def spoil(dice, code, numbers):
    for _ in range(dice.pick([0, 0, 1, 2]) if numbers else 0):
        at = dice.below(len(numbers))
        numbers[at] = wrapped(code, dice.pick([dice.number(256), numbers[at] + 1, numbers[at] - 1]))
    return numbers


def row_count(dice):
    """Either side of the sizes of vectors and batches."""
    return dice.pick([3, 0, 1, 8, 17, 33, 70, 270, 530]) + dice.below(4)


def keys_of(dice):
    text = dice.take(24) + b"a:" * 100
    sizes = [dice.below(dice.pick([5, 14, 40, 150])) for _ in range(dice.below(5) + 1)]
    return [text[row % 23 :][: sizes[row % len(sizes)]] for row in range(row_count(dice))]


def with_offsets(dice, memory):
    form, keys, starts = dice.pick("zuZU"), keys_of(dice), [0]
    for key in keys:
        starts.append(starts[-1] + len(key))
    code, data = "i" if form.islower() else "q", b"".join(keys)
    starts[:-1] = spoil(dice, code, starts[:-1])
    rows = [data[a:b] if 0 <= a <= b <= len(data) else BAD for a, b in pairwise(starts)]
    return Column(dice, memory, form, rows, [packed(code, starts), data])


def with_views(dice, memory):
    buffers, words = [b""] * (dice.below(3) + 1), []
    for row, key in enumerate(keys_of(dice)):
        if len(key) <= 12:
            words += struct.unpack("=4i", struct.pack("=i12s", len(key), key))
        else:
            number = row % len(buffers)
            words += [len(key), *struct.unpack("=i", key[:4]), number, len(buffers[number])]
            buffers[number] += key
    views, rows = packed("i", spoil(dice, "i", words)), []
    for row, (size, _, number, start) in enumerate(struct.iter_unpack("=4i", views)):
        if size <= 12:
            rows.append(views[16 * row + 4 :][:size] if size >= 0 else BAD)
        else:
            fits = 0 <= number < len(buffers) and 0 <= start <= len(buffers[number]) - size
            rows.append(buffers[number][start : start + size] if fits else BAD)
    return Column(
        dice, memory, dice.pick(["vz", "vu"]), rows, [views, *buffers, packed("q", [*map(len, buffers)])]
    )


def fixed(dice, memory):
    width = dice.below(40)
    rows = [key.ljust(width)[:width] for key in keys_of(dice)]
    return Column(dice, memory, f"w:{width}", rows, [b"".join(rows)])


def with_dictionary(dice, memory):
    names, form = dice.pick([with_offsets, with_views, fixed])(dice, memory), dice.pick(list(INTEGERS))
    code, count = INTEGERS[form], len(names.rows)
    indices = spoil(dice, code, [row * 7 % min(count or 1, 127) for row in range(row_count(dice))])
    rows = [names.rows[index] if 0 <= index < count else BAD for index in indices]
    return Column(dice, memory, form, rows, [packed(code, indices)], names)


def integers(dice, memory, key_type):
    form, step = dice.pick(list(INTEGERS)), dice.number(100)
    code = INTEGERS[form]
    numbers = spoil(dice, code, [wrapped(code, row * step) for row in range(row_count(dice))])

    def serialized(number):
        if key_type == "text":
            return b"%d" % number
        try:
            return number.to_bytes(int(key_type[3:]) // 8, signed=True)
        except OverflowError:
            return BAD

    return Column(dice, memory, form, [*map(serialized, numbers)], [packed(code, numbers)])


def is_refused(strategy, key, count):
    """As one in Schema Registry's frame may be."""
    try:
        strategy.partition(key, count)
    except ValueError:
        return True
    return False


def columns(dice):
    """A column is refused, or placed as each of its keys is alone."""
    strategy, count = dice.pick(STRATEGIES), dice.pick([12, 997])
    key_type = dice.pick(["int64", "int32", "int16", "text"]) if dice.one_in(5) else None
    with Memory() as memory:
        if key_type:
            column = integers(dice, memory, key_type)
        else:
            column = dice.pick([with_offsets, with_views, with_dictionary, fixed])(dice, memory)
        try:
            placed = strategy.partition_many(column, count, key_type=key_type)
        except ValueError:
            if column.is_sound and not any(is_refused(strategy, key, count) for key in column.rows):
                raise
            return
    assert BAD not in column.rows
    for key, partition in zip(column.rows, placed, strict=True):
        assert partition == strategy.partition(key, count) if key else 0 <= partition < count
