"""Phrases that agree in number with what they name."""

from collections.abc import Collection

from partitioners.moves.asking import some


def counted(count: int, noun: str) -> str:
    """As in "1 move" and "1,200 moves"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def named(noun: str, names: Collection[object], most: int = 5) -> str:
    """As in "group 'a'" and "groups 'a', 'b'"."""
    return f"{noun}{'s' * (len(names) != 1)} {some(names, most)}"
