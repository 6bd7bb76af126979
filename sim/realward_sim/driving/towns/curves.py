"""Lines and arcs. Places are complex numbers in metres, and directions are of length one."""

import cmath
import math
import random
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

SHORTEST = 1e-3  # m; a shorter piece is left out


class NoRoom(Exception):
    """A random layout does not fit, so the town must be drawn again."""


class Piece(NamedTuple):
    """A straight line or a circular arc."""

    start: complex
    direction: complex
    length: float
    curvature: float = 0.0  # 1/m, positive to the left

    def at(self, distance: float) -> tuple[complex, complex]:
        """Return the position and direction `distance` metres along the piece."""
        half = self.curvature * distance / 2
        chord = distance * math.sin(half) / half if half else distance
        turn = cmath.rect(1, half)
        return self.start + chord * self.direction * turn, self.direction * turn * turn


def unit(vector: complex) -> complex:
    """Scale a vector to length one."""
    return vector / abs(vector)


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    """Draw a number whose logarithm is uniform between those of `low` and `high`."""
    return low * (high / low) ** rng.random()


def rounded(rng: random.Random, corners: Sequence[complex], tightest: float) -> list[Piece]:
    """Round a polyline's corners with arcs of random radius, of at least `tightest` metres."""
    legs = [b - a for a, b in pairwise(corners)]
    # Inner legs serve two arcs, and the outer ones stay straight for 3 m before their junctions.
    room = [abs(leg) - 3 if i in (0, len(legs) - 1) else abs(leg) / 2 for i, leg in enumerate(legs)]
    pieces, place = [], corners[0]
    for i, corner in enumerate(corners[1:-1]):
        direction, turn = unit(legs[i]), cmath.phase(legs[i + 1] / legs[i])
        if abs(turn) < 1e-6:
            continue
        slope = math.tan(abs(turn) / 2)
        widest = min(room[i], room[i + 1]) / slope
        if widest < tightest:
            raise NoRoom
        radius = log_uniform(
            rng, tightest if abs(turn) > 0.7 else max(tightest, widest / 4), widest
        )
        start = corner - direction * radius * slope
        pieces.append(Piece(place, direction, abs(start - place)))
        pieces.append(Piece(start, direction, radius * abs(turn), math.copysign(1 / radius, turn)))
        place = corner + unit(legs[i + 1]) * radius * slope
    pieces.append(Piece(place, unit(legs[-1]), abs(corners[-1] - place)))
    return [piece for piece in pieces if piece.length > SHORTEST]


def joining(start: complex, leaving: complex, end: complex, arriving: complex) -> list[Piece]:
    """Join two poses by the widest single arc and a line, or else by two arcs."""
    gap, turn = (end - start) / leaving, arriving / leaving
    if abs(turn.imag) > 0.1:
        after = gap.imag / turn.imag  # from where the two tangents cross
        before = gap.real - after * turn.real
        tangent = min(before, after)
        if tangent > 0.25 * max(before, after):
            first, last = start + leaving * (before - tangent), end - arriving * (after - tangent)
            pieces = [
                Piece(start, leaving, before - tangent),
                _arc(first, leaving, last),
                Piece(last, arriving, after - tangent),
            ]
            return [piece for piece in pieces if piece.length > SHORTEST]
    # A biarc whose four tangents have one length.
    along, spread = (gap * (1 + turn).conjugate()).real, 2 * (1 - turn.real)
    tangent = abs(gap) ** 2 / (along + math.sqrt(along**2 + spread * abs(gap) ** 2))
    middle = (start + end + tangent * (leaving - arriving)) / 2
    arc = _arc(start, leaving, middle)
    return [arc, _arc(middle, arc.at(arc.length)[1], end)]


def _arc(start: complex, direction: complex, end: complex) -> Piece:
    chord, half = abs(end - start), cmath.phase((end - start) / direction)
    if abs(half) < 1e-6:
        return Piece(start, direction, chord)
    return Piece(start, direction, chord * half / math.sin(half), 2 * math.sin(half) / chord)
