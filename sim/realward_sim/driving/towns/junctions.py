"""Crossings and roundabouts: how far the streets stand back, and which lanes join which."""

import cmath
import math
import random
from collections.abc import Sequence

from realward_sim.driving.towns.curves import NoRoom, Piece, log_uniform
from realward_sim.driving.towns.parts import Arm, Control, Junction, Profile, Street, Town, move

SHARPEST = math.radians(55)  # between two arms
STRAIGHT = math.radians(40)  # a smaller turn than this is straight on

Spoke = tuple[Arm, float]  # with its heading away from the centre; they are listed anticlockwise


class Crossing:
    """An ordinary junction; `setbacks` are the metres by which its streets stop short."""

    def __init__(self, rng: random.Random, spokes: Sequence[Spoke], control: Control) -> None:
        self.spokes, self.control = spokes, control
        self.setbacks = {arm: 4.0 for arm, _ in spokes}
        usual = log_uniform(rng, 4.5, 14.0)
        for (a, first), (b, second) in zip(spokes, [*spokes[1:], spokes[0]], strict=True):
            angle = (second - first) % math.tau
            if angle < SHARPEST:
                raise NoRoom
            if angle > math.radians(155):
                continue
            radius = max(5.0, usual * rng.uniform(0.85, 1.15))
            for arm, other in ((a, b), (b, a)):
                own, far = arm.street.profile, other.street.profile
                turn = _meeting(own.outer_lane, far.outer_lane, angle) + radius / math.tan(
                    angle / 2
                )
                clear = _meeting(own.half + own.verge, far.half + far.verge, angle) + 0.5
                self.setbacks[arm] = max(self.setbacks[arm], turn, clear)

    def build(self, rng: random.Random, town: Town) -> None:
        """Connect the lanes of its streets, and add the junction to the town."""
        ways: list[tuple[Arm, int, Arm, int]] = []
        for source, heading in self.spokes:
            turns = {
                arm: math.remainder(other - heading - math.pi, math.tau)
                for arm, other in self.spokes
                if arm != source and arm.lanes_out
            }
            if source.lanes_in:
                ways += [(source, *way) for way in _ways_from(rng, source, turns)]
        arms = [arm for arm, _ in self.spokes]
        for arm in arms:
            for lane in range(arm.lanes_out):
                feeding = [way for way in ways if way[2] == arm]
                if not feeding:
                    raise NoRoom
                source, source_lane, _, nearest = min(feeding, key=lambda way: abs(way[3] - lane))
                if nearest != lane:
                    ways.append((source, source_lane, arm, lane))
        to_the_right = dict(zip(arms, [*arms[1:], arms[0]], strict=True))
        moves = [move(*way, by_kerb=to_the_right[way[0]] == way[2]) for way in ways]
        town.junctions.append(Junction(arms, moves, self.control))


def _meeting(own: float, other: float, angle: float) -> float:
    """How far out along an arm a line beside it meets one beside the next arm."""
    return (other + own * math.cos(angle)) / math.sin(angle)


def _ways_from(
    rng: random.Random, source: Arm, turns: dict[Arm, float]
) -> list[tuple[int, Arm, int]]:
    """Outer lanes turn to their own side, and every lane leads somewhere."""
    if not turns:
        raise NoRoom
    count = source.lanes_in
    ahead = min(turns, key=lambda arm: abs(turns[arm]))
    straight = ahead if abs(turns[ahead]) < STRAIGHT else None
    sides = sorted((arm for arm in turns if arm != straight), key=lambda arm: turns[arm])

    def turning(lane: int, arm: Arm) -> tuple[int, Arm, int]:
        if turns[arm] < turns[straight] if straight else turns[arm] < 0:
            return lane, arm, min(lane, arm.lanes_out - 1)
        return lane, arm, max(arm.lanes_out - count + lane, 0)

    ways = [
        turning(0 if turns[arm] < (turns[straight] if straight else 0) else count - 1, arm)
        for arm in sides
    ]
    used = {way[0] for way in ways}
    if straight is None:
        spare = [lane for lane in range(count) if lane not in used]
        return ways + [turning(lane, sides[0 if 2 * lane < count else -1]) for lane in spare]
    only_turns = max(used) if used and count > 1 and rng.random() < 0.3 else None
    exits = [straight.pose(lane, inward=False) for lane in range(straight.lanes_out)]
    for lane in range(count):
        if lane != only_turns:
            place, direction = source.pose(lane, inward=True)
            aside = [abs(((end - place) / (direction + onward)).imag) for end, onward in exits]
            ways.append((lane, straight, aside.index(min(aside))))
    return ways


class Roundabout:
    """A one-way ring, with a small junction at each arm."""

    def __init__(self, rng: random.Random, spokes: Sequence[Spoke], centre: complex) -> None:
        self.spokes, self.centre = spokes, centre
        widest = max(max(arm.lanes_in, arm.lanes_out) for arm, _ in spokes)
        lanes = 2 if widest > 1 or rng.random() < 0.2 else 1
        self.profile = Profile(lanes, 0, round(rng.uniform(3.6, 4.0), 2), rng.choice((30, 40)))
        self.radius = rng.uniform(11.0, 22.0) + 4 * (widest - 1)
        self.setbacks, self.spans = {}, []
        for arm, _ in spokes:
            # The way in is an arc that touches both the arm's outer lane and the ring's.
            entry = rng.uniform(7.0, 14.0)
            reach = self.radius + self.profile.outer_lane + entry
            self.spans.append(math.asin((arm.street.profile.outer_lane + entry) / reach))
            self.setbacks[arm] = reach * math.cos(self.spans[-1])

    def build(self, rng: random.Random, town: Town) -> None:
        """Add the ring's streets and junctions to the town."""
        ring = []
        for i, (_, heading) in enumerate(self.spokes):
            following = (i + 1) % len(self.spokes)
            angle = (self.spokes[following][1] - heading) % math.tau
            length = self.radius * (angle - self.spans[i] - self.spans[following])
            if length < 4.0:
                raise NoRoom
            outward = cmath.rect(1, heading + self.spans[i])
            arc = Piece(self.centre + self.radius * outward, 1j * outward, length, 1 / self.radius)
            ring.append(Street(self.profile, [arc]))
        town.streets += ring
        inner = self.profile.forward - 1
        for i, (arm, _) in enumerate(self.spokes):
            before, after = Arm(ring[i - 1], True), Arm(ring[i], False)
            moves = [move(before, lane, after, lane) for lane in range(inner + 1)]
            moves += [move(arm, k, after, min(k, inner), True) for k in range(arm.lanes_in)]
            moves += [move(before, min(k, inner), arm, k, True) for k in range(arm.lanes_out)]
            town.junctions.append(Junction([before, arm, after], moves))
