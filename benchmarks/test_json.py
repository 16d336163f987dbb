"""What routing by a field of JSON costs, against only parsing the same values."""

import json
import random

import pytest

import partitioners
from benchmarks.test_produce import side_by_side

TARGETS = {200: 4, 20_000: 7}
SETTINGS = {"partitioner": "java", "partitioner.route.by": "json:customer"}
LOADS = "`json.loads`"


def words(chance, letters, most):
    return " ".join(
        "".join(chance.choices(letters, k=chance.randint(2, 9))) for _ in range(chance.randint(1, most))
    )


LATIN, MIXED = "abcdefghijklmnop", "abcdeéüßжд中文"
MEMBERS = {
    "strings": lambda chance, size: words(chance, LATIN, 3),
    "prose": lambda chance, size: words(chance, LATIN, size // 20),
    "numbers": lambda chance, size: chance.choice(
        [chance.randrange(10**6), round(chance.random() * 1000, 2)]
    ),
    "arrays": lambda chance, size: [chance.randrange(10**5) for _ in range(size // 40)],
    "objects": lambda chance, size: {
        "sku": words(chance, LATIN, 1),
        "n": chance.randrange(99),
        "gift": [True],
    },
    "UTF-8": lambda chance, size: words(chance, MIXED, 3),
    "UTF-8 prose": lambda chance, size: words(chance, MIXED, size // 40),
    "escapes": lambda chance, size: words(chance, MIXED, 3),
}


def documents(kind, size):
    """Each differs, so that the processor cannot learn one. The field comes first in half, and else last."""
    chance, made = random.Random(size), []
    for number in range(400_000 // size):
        field, members, filled = {"customer": f"c-{chance.randrange(10**6)}"}, {}, 24
        while filled < size:
            member = {f"field_{len(members)}": MEMBERS[kind](chance, size)}
            members |= member
            filled += len(json.dumps(member, ensure_ascii=kind == "escapes").encode())
        document = field | members if number % 2 else members | field
        made.append(json.dumps(document, ensure_ascii=kind == "escapes").encode())
    return made


def loads(values):
    def run():
        for value in values:
            json.loads(value)

    return run


@pytest.mark.parametrize("size", TARGETS)
@pytest.mark.parametrize("kind", MEMBERS)
def test_partition(race, kind, size):
    values, partition = documents(kind, size), partitioners.create(SETTINGS).partition

    def place():
        for value in values:
            partition(b"key", 12, value=value)

    name = f"`partition`, `json:` in {size:,} B of {kind}"
    race.run({name: place, LOADS: loads(values)}, items=len(values))
    race.compare(name, LOADS, TARGETS[size])


@pytest.mark.parametrize("size", TARGETS)
def test_produce(race, size):
    values = documents("objects", size)
    name, peer = f"`Producer.produce`, `json:` in {size:,} B", "stock, keyed by `json.loads`"
    with side_by_side(SETTINGS) as (ours, stock, drain):

        def routed():
            for value in values:
                ours.produce("orders", key=b"key", value=value)

        def parsed():
            for value in values:
                stock.produce("orders", key=json.loads(value)["customer"], value=value)

        race.run({name: routed, peer: parsed}, items=len(values), between=drain)
    race.compare(name, peer, TARGETS[size])
