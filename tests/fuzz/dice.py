"""Turns a fuzzer's bytes into choices, so that most inputs are nearly right and get past the parser."""

import json

EDGES = [0, 1, -1, 64, 65, 50_000, 50_001, 10**6 + 1, 10**9 - 1, 2**31 - 1, 2**31, 2**32, 10**12 - 1, 2**62]
EDGES += [2**63 - 1, 2**63, -(2**63), 10**19 - 1, 10**400]
#: As JSON text, since Python would refuse to write some of them.
ODDITIES = [
    *map(str, EDGES),
    *("null", "true", "false", "NaN", "Infinity", "-Infinity", "1e999", "1.0", "-0.0", "9" * 5000),
    *('""', '"7"', '"\\ud800"', '"\\u0000"', '"\\u0661"', '"os:system"', '"call:os:system"'),
    *("[]", "{}", "[true]", '{"0":true}', '{"-1":1}', '{"\\u0661":1}', '{"999999999":1}', "[999999999999]"),
    *('"' + unit * 20_000 + '"' for unit in ("a", " ", ",", "1", "a=", "a.", "0-49999,")),
    *("[" * depth + "]" * depth for depth in (20, 400, 900, 20_000)),
    '{"a":' * 900 + "1" + "}" * 900,
]
_HOLE = "<hole>"


class Dice:
    """Once the bytes run out, every choice is the first."""

    def __init__(self, data):
        self._data, self._at = data, 0

    def take(self, size):
        self._at += size
        return self._data[self._at - size : self._at]

    def below(self, limit):
        return int.from_bytes(self.take(1 if limit <= 256 else 4)) % limit

    def one_in(self, odds):
        return self.below(odds) == odds - 1

    def pick(self, choices):
        return choices[self.below(len(choices))]

    def number(self, usual=8):
        return self.pick(EDGES) if self.one_in(6) else self.below(usual)

    def damaged(self, text):
        """Replace a few of the bytes with others."""
        start = self.below(len(text) + 1)
        return text[:start] + self.take(self.below(12)) + text[start + self.below(4) :]

    def json(self, members):
        """Write an object as it is, with one value at any depth replaced, or with damaged bytes."""
        way = self.below(8)
        if way < 4:
            return json.dumps(members).encode()
        if way == 4:
            return self.damaged(json.dumps(members).encode())
        return json.dumps(self._holed(members)).replace(f'"{_HOLE}"', self.pick(ODDITIES)).encode()

    def _holed(self, value):
        if not value or not isinstance(value, dict | list) or self.one_in(8):
            return _HOLE
        copy = value.copy()
        name = self.pick(list(value) if isinstance(value, dict) else range(len(value)))
        copy[name] = self._holed(value[name])
        return copy
