"""A fast one-way ring round a town, with slip roads that fork from it and merge into it."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from realward_sim.driving.towns.curves import rounded
from realward_sim.driving.towns.parts import Arm, Junction, Profile, Street, Town, move

TIGHTEST_BEND = 55.0  # m


@dataclass(frozen=True)
class Slip:
    """A slip road, whose line starts at the town's node for an entry and ends there for an exit."""

    street: Street
    node: tuple[int, int]
    bend: complex
    nose: complex  # its end at the motorway
    inner: complex  # the ends of its junction on the motorway's line, nearer to the node
    outer: complex  # and further from it


class Motorway:
    """A ring road round a grid with rows along x; the first row, or both ends, get slip roads."""

    def __init__(self, rng: random.Random, nodes: dict[tuple[int, int], complex]) -> None:
        lanes, width = rng.choice((2, 2, 3, 3, 4)), round(rng.uniform(3.4, 4.0), 2)
        self.profile = Profile(lanes, 0, width, rng.choice((80, 90, 100, 110)), paved=False)
        self.town_on_right = rng.random() < 0.7
        columns, rows = max(nodes)
        ys = [place.imag for place in nodes.values()]
        # Each side's y, direction of travel along x, and exit and entry.
        self.sides: list[tuple[float, int, Sequence[Slip]]] = []
        both = rng.random() < 0.5
        for row, outward, edge in ((0, -1, min(ys)), (rows, 1, max(ys))):
            y = edge + outward * rng.uniform(65.0, 90.0)
            travel = outward if self.town_on_right else -outward
            slips = []
            if row == 0 or both:
                chosen = sorted(rng.sample(range(columns + 1), 2))[::travel]
                for column, away in zip(chosen, (-travel, travel), strict=True):
                    slips.append(self._slip(rng, (column, row), nodes[column, row], y, away))
            self.sides.append((y, travel, slips))
        xs = [place.real for place in nodes.values()]
        xs += [slip.outer.real for _, _, slips in self.sides for slip in slips]
        self.ends = {-1: min(xs) - rng.uniform(70, 140), 1: max(xs) + rng.uniform(70, 140)}

    def _slip(
        self, rng: random.Random, node: tuple[int, int], place: complex, y: float, away: int
    ) -> Slip:
        main = self.profile
        profile = main._replace(forward=1, speed=rng.choice((40, 50, 60, 70)))
        inward = math.copysign(1, place.imag - y)
        angle, run = math.radians(rng.uniform(10, 18)), rng.uniform(40, 75)
        aside = main.half + main.verge + 0.4 + profile.verge + profile.half
        length = (aside - main.outer_lane) / math.tan(angle / 2) * rng.uniform(0.75, 1.0)
        inner = complex(place.real + away * run, y)
        bend = complex(place.real, y + inward * (aside + run * math.tan(angle)))
        nose, outer = inner + 1j * inward * aside, inner + away * length
        return Slip(Street(profile), node, bend, nose, inner, outer)

    def build(self, rng: random.Random, town: Town) -> None:
        """Add the ring's streets and junctions to a town that has its slip roads already."""
        served = [side for side in self.sides if side[2]]
        links = []  # each from an entry round to the next exit
        for i, (y, travel, (_, entry)) in enumerate(served):
            far = self.sides[1 - i][0]
            corners = [complex(self.ends[travel], y), complex(self.ends[travel], far)]
            if len(served) == 1:
                bow = math.copysign(rng.uniform(0, 70), far - y)
                corners.append(complex(sum(self.ends.values()) / 2, far + bow))
                corners += [complex(self.ends[-travel], far), complex(self.ends[-travel], y)]
            line = [entry.outer, *corners, served[i - 1][2][0].outer]
            links.append(Street(self.profile, rounded(rng, line, TIGHTEST_BEND)))
        town.streets += links
        count = self.profile.forward
        slow = 0 if self.town_on_right else count - 1  # the lane beside the slip roads
        for i, (_, travel, (leaving, entry)) in enumerate(served):
            # Either that lane runs on past the slip roads, or it becomes them.
            dropped = count > 2 and rng.random() < 0.5
            kept = [lane for lane in range(count) if not (dropped and lane == slow)]
            shift = 0.5j * travel * self.profile.width * dropped * (1 if slow == 0 else -1)
            line = [leaving.inner + shift, entry.inner + shift]
            middle = Street(self.profile._replace(forward=len(kept)), rounded(rng, line, 0.0))
            town.streets.append(middle)
            before, on = Arm(links[i - 1], True), Arm(middle, False)
            off = Arm(leaving.street, False)
            moves = [move(before, lane, on, k) for k, lane in enumerate(kept)]
            town.junctions.append(Junction([before, on, off], [*moves, move(before, slow, off, 0)]))
            before, slip, on = Arm(middle, True), Arm(entry.street, True), Arm(links[i], False)
            moves = [move(before, k, on, lane) for k, lane in enumerate(kept)]
            town.junctions.append(Junction([before, slip, on], [*moves, move(slip, 0, on, slow)]))
