"""Brings every partition under a level by moving few keys. That is bin packing, so these are heuristics."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

#: Each partition with its weight. A partition's level is its load over its weight.
Zone: TypeAlias = Mapping[int, float]
#: The keys that move, each with its new partition.
Moves: TypeAlias = dict[bytes, int]

#: A longer key gets no pin, so that a placement fits in one Kafka record.
LONGEST_KEY = 256
#: No move is spent on getting nearer than this to the best level.
CLOSE_ENOUGH = 0.02
#: A key is not split if this much of it would stay together.
INDIVISIBLE = 0.9
_PRECISION = 0.002
_PIN_RECORDS, _PIN_SHARE = 4, 0.005


def least_to_pin(even_share: float) -> float:
    """Return how many records earn a key a pin."""
    return max(_PIN_RECORDS, _PIN_SHARE * even_share)


def excess_by_chance(partitions: int, deviation: float) -> float:
    """Chance alone puts the busiest of n partitions about sqrt(2 ln n) deviations above the rest."""
    return (math.sqrt(2 * math.log(partitions)) + 1) * deviation


class Piece(NamedTuple):
    load: float
    key: bytes
    partition: int


class Packing:
    def __init__(
        self, zone: Zone, fixed: Mapping[int, float], pieces: Sequence[Piece], most_moves: int
    ) -> None:
        """`fixed` is the load that cannot move."""
        self._zone, self._pieces = zone, sorted(pieces, reverse=True)
        self._most_moves = most_moves
        self._fixed = {partition: fixed.get(partition, 0) for partition in zone}
        self._loads = dict(self._fixed)
        for piece in pieces:
            self._loads[piece.partition] += piece.load

    @cached_property
    def lowest_level(self) -> float:
        low = sum(self._loads.values()) / sum(self._zone.values())
        high = max(self._loads[partition] / weight for partition, weight in self._zone.items())
        while high - low > _PRECISION * high:
            middle = (low + high) / 2
            low, high = (middle, high) if self.moves_to(middle) is None else (low, middle)
        return high

    def moves_near(self, level: float) -> Moves:
        """Return the moves to a level that is not under the lowest."""
        moves = self.moves_to(level)
        # A heuristic can miss a level above one that it has reached.
        return (self.moves_to(self.lowest_level) or {}) if moves is None else moves

    def moves_to(self, level: float) -> Moves | None:
        """Return None if no way is found to bring every partition down to this level."""
        # The margin is for rounding, so that the level that partitions have now takes no move.
        limits = {partition: level * weight * (1 + 1e-9) for partition, weight in self._zone.items()}
        if any(self._fixed[partition] > limits[partition] for partition in limits):
            return None
        tries = self._displace(limits, self._shed(limits)), self._displace(limits, {})
        found = (self._pruned(limits, moves) for moves in tries if moves is not None)
        return min((moves for moves in found if len(moves) <= self._most_moves), key=len, default=None)

    def _shed(self, limits: Zone) -> Moves:
        """Make the moves that displace nothing: the lightest key that is enough, or else the heaviest."""
        room = {partition: limits[partition] - load for partition, load in self._loads.items()}
        residents, moves = defaultdict(list), {}
        for piece in self._pieces:
            residents[piece.partition].append(piece)
        for source in sorted(room, key=room.__getitem__):
            while room[source] < 0:
                target = max(room, key=room.__getitem__)
                fitting = [piece for piece in residents[source] if piece.load <= room[target]]
                if not fitting:
                    break
                piece = min((each for each in fitting if each.load >= -room[source]), default=fitting[0])
                residents[source].remove(piece)
                moves[piece.key] = target
                room[source] += piece.load
                room[target] -= piece.load
        return moves

    def _displace(self, limits: Zone, begun: Moves) -> Moves | None:
        """Seat keys from the heaviest down. One that has to move may take the room of lighter ones."""
        room = {partition: limits[partition] - load for partition, load in self._fixed.items()}
        spare, moves = self._spare(limits, begun), dict(begun)
        for piece in self._pieces:
            seat = wanted = moves.get(piece.key, piece.partition)
            if piece.load > room[wanted]:
                possible = [partition for partition in room if piece.load <= room[partition]]
                if not possible:
                    return None
                seat = moves[piece.key] = max(possible, key=spare.__getitem__)
                spare[wanted] += piece.load
                spare[seat] -= piece.load
            room[seat] -= piece.load
        return moves

    def _pruned(self, limits: Zone, moves: Moves) -> Moves:
        """Take back each move that later ones have made needless."""
        spare = self._spare(limits, moves)
        for piece in reversed(self._pieces):
            target = moves.get(piece.key)
            if target is not None and (target == piece.partition or piece.load <= spare[piece.partition]):
                del moves[piece.key]
                spare[target] += piece.load
                spare[piece.partition] -= piece.load
        return moves

    def _spare(self, limits: Zone, moves: Moves) -> dict[int, float]:
        spare = {partition: limits[partition] - load for partition, load in self._fixed.items()}
        for piece in self._pieces:
            spare[moves.get(piece.key, piece.partition)] -= piece.load
        return spare
