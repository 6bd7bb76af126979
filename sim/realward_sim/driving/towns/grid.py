"""A town's plan: a bent and thinned grid, whose crossings become junctions."""

import cmath
import random
from itertools import accumulate, pairwise

from realward_sim.driving.towns.curves import NoRoom, log_uniform, rounded, unit
from realward_sim.driving.towns.junctions import Crossing, Roundabout, Spoke
from realward_sim.driving.towns.motorway import Motorway
from realward_sim.driving.towns.parts import Arm, Control, Profile, Street, Town

Node = tuple[int, int]  # column, row
# Small grids fit more often, so the large ones are drawn more.
SIZES = ((3, 3), (5, 2), *[(4, 3)] * 4, *[(4, 4)] * 8, *[(5, 3)] * 5)
SIZES_IN_A_RING = ((3, 2), (3, 2), (3, 3), (4, 2))
LANE_METRES, LANE_METRES_IN_A_RING = (2800.0, 6500.0), (1200.0, 3000.0)
SHORTEST_STREET = 18.0  # m between two junctions
CONTROLS: tuple[Control, ...] = ("lights", "stop", "none")


def lay_out(rng: random.Random, with_motorway: bool, with_roundabout: bool) -> Town:
    """Draw a town's streets and junctions, or raise NoRoom if they do not fit."""
    nodes = _nodes(rng, with_motorway)
    motorway = Motorway(rng, nodes) if with_motorway else None
    slips = [slip for _, _, pair in motorway.sides for slip in pair] if motorway else []
    neighbours = _thinned(rng, nodes, {slip.node for slip in slips})
    centres = [n for n in nodes if len(neighbours[n]) > 2 or any(s.node == n for s in slips)]

    lines: dict[Street, list[complex]] = {}
    ends: dict[Arm, Node] = {}
    usual: dict[tuple[int, int], Profile] = {}  # of each column and row
    breadth = rng.choice((0.0, 0.25, 0.5, 0.8))
    winding = rng.choice((0.0, 0.3, 0.6))
    for chain in _chains(neighbours, centres):
        axis = int(chain[0][1] == chain[1][1])
        profile = usual.setdefault((axis, chain[0][axis]), _profile(rng, breadth))
        street = Street(_profile(rng, breadth) if rng.random() < 0.15 else profile)
        if not street.profile.backward and chain[0][axis] % 2:
            chain.reverse()  # neighbouring one-way streets run opposite ways
        lines[street] = _with_bends(rng, [nodes[node] for node in chain], winding)
        ends[Arm(street, False)], ends[Arm(street, True)] = chain[0], chain[-1]
    low, high = LANE_METRES_IN_A_RING if motorway else LANE_METRES
    metres = sum(_length(v) * (k.profile.forward + k.profile.backward) for k, v in lines.items())
    if not low < metres < high or len(centres) < 4:
        raise NoRoom
    for i, slip in enumerate(slips):
        is_exit = i % 2 == 0
        lines[slip.street] = [nodes[slip.node], slip.bend, slip.nose][:: -1 if is_exit else 1]
        ends[Arm(slip.street, is_exit)] = slip.node

    # The first centre always has lights: a reader makes signals up for a map that has none.
    rng.shuffle(centres)
    weights = rng.choice(((8, 1, 1), (6, 2, 2), (3, 4, 3)))
    places: list[Crossing | Roundabout] = []
    for i, node in enumerate(centres):
        spokes: list[Spoke] = [
            (arm, cmath.phase(lines[arm.street][-2 if arm.at_end else 1] - nodes[node]))
            for arm in ends
            if ends[arm] == node
        ]
        spokes.sort(key=lambda spoke: spoke[1])
        if with_roundabout and i == 1:
            places.append(Roundabout(rng, spokes, nodes[node]))
        else:
            places.append(
                Crossing(rng, spokes, rng.choices(CONTROLS, weights)[0] if i else "lights")
            )
    for place in places:
        for arm, setback in place.setbacks.items():
            line, (end, inner) = lines[arm.street], (-1, -2) if arm.at_end else (0, 1)
            if abs(line[inner] - line[end]) < setback + 4:
                raise NoRoom
            line[end] += unit(line[inner] - line[end]) * setback
    for street, line in lines.items():
        tightest = street.profile.outer_lane + (6.0 if street.profile.paved else 15.0)
        street.pieces = rounded(rng, line, tightest)
        if street.length < SHORTEST_STREET:
            raise NoRoom
    town = Town(list(lines))
    for place in places:
        place.build(rng, town)
    if motorway:
        motorway.build(rng, town)
    return town


def _nodes(rng: random.Random, in_a_ring: bool) -> dict[Node, complex]:
    size = rng.choice(SIZES_IN_A_RING if in_a_ring else SIZES)
    longest = 150.0 if in_a_ring else 280.0
    gaps = [[_gap(rng, longest) for _ in range(count - 1)] for count in size]
    xs, ys = ([0.0, *accumulate(row)] for row in gaps)
    jitter = rng.choice((0.0, 0.05, 0.15, 0.28))
    shear = rng.choice((0.0, 0.0, rng.uniform(-0.45, 0.45)))

    def nudge(axis: int, index: int) -> float:
        return jitter * rng.uniform(-1, 1) * min(gaps[axis][max(index - 1, 0) : index + 1])

    return {
        (i, j): complex(x + shear * y + nudge(0, i), y + nudge(1, j))
        for i, x in enumerate(xs)
        for j, y in enumerate(ys)
    }


def _gap(rng: random.Random, longest: float) -> float:
    return rng.uniform(45.0, 110.0) if rng.random() < 0.6 else log_uniform(rng, 42.0, longest)


def _thinned(
    rng: random.Random, nodes: dict[Node, complex], kept: set[Node]
) -> dict[Node, list[Node]]:
    """Each node's neighbours, after some links are taken out. No node is left with just one."""
    neighbours = {
        (i, j): [n for n in ((i + 1, j), (i, j + 1), (i - 1, j), (i, j - 1)) if n in nodes]
        for i, j in nodes
    }
    links = [(a, b) for a in nodes for b in neighbours[a] if a < b and not {a, b} <= kept]
    rng.shuffle(links)
    share = rng.uniform(0.0, 0.25)
    for a, b in links:
        if rng.random() < share and min(len(neighbours[a]), len(neighbours[b])) > 2:
            neighbours[a].remove(b)
            neighbours[b].remove(a)
    return neighbours


def _chains(neighbours: dict[Node, list[Node]], centres: list[Node]) -> list[list[Node]]:
    """The nodes along each street, from one junction to the next."""
    chains = []
    for start in centres:
        for step in neighbours[start]:
            chain = [start, step]
            while chain[-1] not in centres:
                chain += [node for node in neighbours[chain[-1]] if node != chain[-2]]
            if chain[-1] == start:
                raise NoRoom
            if start < chain[-1]:
                chains.append(chain)
    return chains


def _profile(rng: random.Random, breadth: float) -> Profile:
    """Draw a cross-section; `breadth` is the share of streets with several lanes a side."""
    lanes = rng.choice((2, 2, 2, 3)) if rng.random() < breadth else 1
    width = round(rng.uniform(3.0, 4.0), 2)
    speed = rng.choice((30, 30, 40, 50) if lanes == 1 else (30, 40, 50, 50, 60, 60))
    if rng.random() < 0.18:
        return Profile(max(lanes, rng.choice((1, 2))), 0, width, speed)
    median = round(rng.uniform(0.6, 5.0), 2) if rng.random() < (0.5 if lanes > 1 else 0.1) else 0.0
    backward = lanes - 1 if lanes > 1 and rng.random() < 0.15 else lanes
    return Profile(lanes, backward, width, speed, median)


def _with_bends(rng: random.Random, line: list[complex], share: float) -> list[complex]:
    """Puts a bow or an S-curve into some of the longer legs."""
    bent = line[:1]
    for a, b in pairwise(line):
        leg = b - a
        if abs(leg) > 85 and rng.random() < share:
            aside = 1j * rng.choice((-1, 1)) * rng.uniform(0.04, 0.14)
            shape = rng.choice(
                (
                    (rng.uniform(0.4, 0.6) + aside,),
                    (0.33 + aside * 0.7, 0.67 - aside * 0.7),
                    (0.27, 0.42 + aside * 0.7, 0.58 + aside * 0.7, 0.73),
                )
            )
            bent += [a + leg * part for part in shape]
        bent.append(b)
    return bent


def _length(line: list[complex]) -> float:
    return sum(abs(b - a) for a, b in pairwise(line))
