"""What a town must pass after it has been laid out."""

import math
from collections import defaultdict

import numpy as np

from realward_sim.driving.towns.parts import Street, Town

SLAB = 12.0  # m; streets are compared as rows of rectangles at most this long
SLAB_TURN = 0.25  # rad

Carriageway = tuple[Street, bool]  # and whether it runs along the street's line


def is_connected(town: Town) -> bool:
    """Return whether every side of every street is reachable from every other without a U-turn."""
    onward: dict[Carriageway, list[Carriageway]] = defaultdict(list)
    back: dict[Carriageway, list[Carriageway]] = defaultdict(list)
    for junction in town.junctions:
        for move in junction.moves:
            source = move.source.street, move.source.at_end
            target = move.target.street, not move.target.at_end
            onward[source].append(target)
            back[target].append(source)
    count = sum(1 + bool(street.profile.backward) for street in town.streets)
    for links in (onward, back):
        waiting = [(town.streets[0], True)]
        seen = set(waiting)
        while waiting:
            found = set(links[waiting.pop()]) - seen
            seen |= found
            waiting += found
        if len(seen) < count:
            return False
    return True


def has_overlap(town: Town) -> bool:
    """Return whether any two streets touch, pavements included."""
    slabs = []
    for index, street in enumerate(town.streets):
        half_width = street.profile.half + street.profile.verge
        for piece in street.pieces:
            count = math.ceil(piece.length * max(1 / SLAB, abs(piece.curvature) / SLAB_TURN))
            step = piece.length / count
            slabs += [
                (*piece.at((i + 0.5) * step), complex(step / 2, half_width), index)
                for i in range(count)
            ]
    centre, direction, half, owner = np.array(slabs).T
    reach = np.abs(half)
    near = np.abs(centre[:, None] - centre) < reach[:, None] + reach
    first, second = np.nonzero(near & (owner.real[:, None] < owner.real))
    apart = np.zeros(len(first), bool)
    for a, b in ((first, second), (second, first)):  # is either's side a separating axis?
        gap, turn = (centre[b] - centre[a]) / direction[a], direction[b] / direction[a]
        cos, sin = np.abs(turn.real), np.abs(turn.imag)
        apart |= np.abs(gap.real) > half[a].real + half[b].real * cos + half[b].imag * sin
        apart |= np.abs(gap.imag) > half[a].imag + half[b].real * sin + half[b].imag * cos
    return not apart.all()
