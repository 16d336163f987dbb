"""Seeded JSON texts, sound and damaged, and the comparison of a `json:` field with the standard library.

`python -m tests.support.json_texts COUNT SEED` writes that many cases for tests/c/check_json.c.
"""

import json
import random
import sys
from collections import Counter

from partitioners._native.rules.json_fields import JsonScanner
from partitioners._native.rules.spans import java_utf8
from partitioners.settings.paths import JsonField, Path

PATHS = ["a", "a.b", "a.0", "1", "0.a", "é.a", "a.a.a", "😀", "a.01", "a.١", "b.0000000001", 'q"\\', "\ud83d"]
NAMES = [
    "a",
    "a",
    "\\u0061",
    "b",
    "0",
    "1",
    "01",
    "",
    "aa",
    "é",
    "\\u00E9",
    "😀",
    "\\ud83d\\ude00",
    'q\\"\\\\',
]
PIECES = [
    *["x", "plain text", "sixteen letters.", "long " * 30, " ", "!#", "\x7f", "u", "n", "0041", "{[:,]}"],
    *[
        "é",
        "中文",
        "😀",
        "\x80",
        "\u07ff",
        "\u0800",
        "\ud7ff",
        "\ue000",
        "\uffff",
        "\U00010000",
        "\U0010ffff",
    ],
    *["\\" + letter for letter in '"\\/bfnrt'],
    *["\\u0000", "\\u007f", "\\u0080", "\\u07FF", "\\u0800", "\\uffff", "\\ud83d\\ude00", "\\uDBFF\\uDFFF"],
]
LONE_SURROGATES = ["\\ud83d", "\\ude00"]
SCALARS = (
    "0 -0 7 -12 1.0 1.50 1e5 1E+05 -0.0e-0 12345678901234567890123 true false null NaN Infinity -Infinity"
)
DAMAGE = [
    *(bytes([byte]) for byte in b'"\\{}[],:.-+eEu0159 \t\n\r\x00\x0b\x0c\x1f/@GgIN`ftn'),
    *map(bytes.fromhex, ["80", "bf", "c0af", "c1bf", "c2", "e09fbf", "e0a0", "eda080", "ff"]),
    *map(bytes.fromhex, ["f08fbfbf", "f09080", "f4908080", "f5808080"]),
    *[b"\xef\xbb\xbf", b"\\u12", b"\\x", b"null", b"[]", b"{}"],
]


class Writer(random.Random):
    def space(self):
        return self.choice(["", "", "", " ", "\n\t \r"])

    def string(self):
        pieces = self.choices(self.sample(PIECES, self.choice([2, 8])), k=self.choice([0, 1, 2, 5, 20]))
        if self.random() < 0.05:
            pieces.insert(self.randint(0, len(pieces)), self.choice(LONE_SURROGATES))
        return '"' + "".join(pieces) + '"'

    def value(self, depth, steps):
        """It tends to hold what `steps` looks for, and often more than once."""
        if depth > 3 or self.random() < (0.15 if steps else 0.75):
            return self.string() if self.random() < 0.6 else self.choice(SCALARS.split())
        is_array = self.random() < (0.7 if steps and steps[0].isdecimal() else 0.15)
        members = []
        for _ in range(self.randrange(5)):
            is_wanted = steps and self.random() < 0.5
            name = self.string() if self.random() < 0.1 else f'"{self.choice(NAMES)}"'
            if is_wanted:
                name = json.dumps(steps[0], ensure_ascii=self.random() < 0.5)
            value = self.space() + self.value(depth + 1, steps[1:] if is_wanted else ()) + self.space()
            members.append(value if is_array else f"{self.space()}{name}{self.space()}:{value}")
        return ("[%s]" if is_array else "{%s}") % (",".join(members) or self.space())

    def text(self, steps):
        text = (self.space() + self.value(0, steps) + self.space()).encode("utf-8", "surrogatepass")
        for _ in range(self.choice([0, 0, 1, 1, 2])):
            at = self.randint(0, len(text))
            damage = self.choice([b"", self.randbytes(1), self.choice(DAMAGE), self.choice(DAMAGE)])
            text = text[:at] + damage + self.choice([text[at:], text[at + 1 :], text[at + 1 :], text[-1:]])
        return self.choice([b""] * 9 + [b"\xef\xbb\xbf", b"\0\0\0\0\7"]) + text


def outcome(find, text):
    try:
        return find(text, "value")
    except ValueError as error:
        return error


def compare(definition, scanner, text):
    """Assert that both give the same bytes or the same error, and say how the scanner came by it."""
    expected, found = outcome(definition.find, text), outcome(scanner.find, text)
    if isinstance(expected, ValueError):
        assert repr(found) == repr(expected), (definition, text)
        return "refused"
    assert found == (
        java_utf8(expected) if isinstance(found, bytes) and expected is not None else expected
    ), (
        definition,
        text,
    )
    return {bytes: "scanned", str: "parsed"}.get(type(found), "absent")


def pair(path, unframes=True):
    definition = JsonField(f"json:{path}", Path.parse("route.by", path), unframes)
    return definition, JsonScanner(definition)


def compare_many(seed, count):
    writer, pairs = Writer(seed), [pair(path, unframes) for path in PATHS for unframes in (True, False)]
    return Counter(
        compare(definition, scanner, writer.text(definition.path.steps))
        for definition, scanner in writer.choices(pairs, k=count)
    )


def write_cases(count, seed):
    writer, definitions = Writer(seed), [pair(path, unframes=False)[0] for path in PATHS]
    for definition in writer.choices(definitions, k=count):
        steps = definition.path.steps
        text = writer.text(steps)
        found = outcome(definition.find, text)
        fields = [
            "x" + java_utf8(found).hex() if isinstance(found, str) else "refused" if found else "absent"
        ]
        fields.append("x" + text.hex())
        for step in steps:
            fields += [
                "x" + step.encode("utf-8", "surrogatepass").hex(),
                int(step) if step.isdecimal() else -1,
            ]
        print(*fields)


if __name__ == "__main__":
    write_cases(*map(int, sys.argv[1:]))
