"""Linked strips joined into lanes of evenly spaced points."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.roads import strips as row
from realward_hardware.roads.road_map import NONE, Lanes, Points
from realward_hardware.roads.strips import Strip
from realward_hardware.roads.xml_file import label

DEFAULT_SPEED = 50 / 3.6  # m/s
MAX_LANE_LENGTH = 5000e3  # m, all lanes together
MAX_BRANCHES = 1000  # strips visited from one entry to a junction
NARROW = 1.8  # m: no car changes into a lane with less
_SHORTEST = 0.05  # m: a shorter lane is dropped, and its neighbours are linked
_TOLERANCE = 0.025  # m by which a lane's chords may cut its corners


def check_length(total: float) -> None:
    """Raise InputError if a map's `total` metres of driving lanes are over the limit."""
    if total > MAX_LANE_LENGTH:
        raise InputError(
            f"its <road> elements have over {MAX_LANE_LENGTH / 1e3:,.0f} km of driving lanes, "
            "which is the limit. Cut out the part that you need."
        )


class Chain:
    """The strips of one lane, and how far along it each of their samples lies."""

    def __init__(self, strips: Sequence[Strip]) -> None:
        self.strips = strips
        self.offsets = np.cumsum([0] + [len(strip.s) for strip in strips])
        x, y = self.samples()[: row.Z]
        self.distance = np.zeros(len(x))
        np.hypot(x[1:] - x[:-1], y[1:] - y[:-1]).cumsum(out=self.distance[1:])
        self.length = float(self.distance[-1])
        self.successors: list[Chain] = []

    def samples(self) -> Array:
        """Its strips' samples, joined. Slivers at either end are collapsed, as some lie aside."""
        samples = np.concatenate([strip.samples for strip in self.strips], axis=1)
        real = [at for at, strip in enumerate(self.strips) if abs(strip.s[-1] - strip.s[0]) > 0.01]
        if real:
            first, last = self.offsets[real[0]], self.offsets[real[-1] + 1] - 1
            samples[:, :first], samples[:, last:] = samples[:, [first]], samples[:, [last]]
        return samples

    def along(self, place: int) -> Array:
        """The distance along the lane of each sample of its strip number `place`."""
        return self.distance[self.offsets[place] : self.offsets[place + 1]]


class Network:
    """The lanes and their points, and where the file's roads lie on them."""

    def __init__(self, strips: Sequence[Strip]) -> None:
        self.chains = chains = _linked_chains(strips)
        if not chains:
            raise InputError('no <road> has a <lane type="driving"> with a width and a length.')
        self.places: dict[Strip, list[tuple[int, int]]] = {}  # lane, and place in its chain
        for lane, chain in enumerate(chains):
            for place, strip in enumerate(chain.strips):
                self.places.setdefault(strip, []).append((lane, place))
        index = {chain: lane for lane, chain in enumerate(chains)}
        junctions = [chain.strips[0].junction for chain in chains]
        names = dict.fromkeys(name for name in junctions if name is not None)
        self.junction_names = list(names)
        numbers = {name: number for number, name in enumerate([None, *names], start=NONE)}
        resampled = [_resample(chain) for chain in chains]
        self.lanes = Lanes(
            first=np.cumsum([0] + [rows.shape[1] for rows in resampled]),
            length=np.array([chain.length for chain in chains]),
            junction=np.array([numbers[name] for name in junctions]),
            successors=tuple(tuple(index[each] for each in chain.successors) for chain in chains),
            names=tuple((chain.strips[0].road, chain.strips[0].lane) for chain in chains),
        )
        self.predecessors: list[list[int]] = [[] for _ in chains]
        self.ways: list[list[int]] = [[] for _ in names]  # each junction's lanes
        for lane, successors in enumerate(self.lanes.successors):
            if junctions[lane] is not None:
                self.ways[numbers[junctions[lane]]].append(lane)
            for successor in successors:
                self.predecessors[successor].append(lane)
        self.points = self._points(np.concatenate(resampled, axis=1))

    def point_at(self, lane: int, distance: Array | float) -> Array:
        """The index of the lane's nearest point to each distance along it."""
        first = self.lanes.first[lane]
        gaps = self.lanes.first[lane + 1] - first - 1
        return first + np.rint(np.maximum(distance, 0) * gaps / self.lanes.length[lane]).astype(int)

    def _points(self, rows: Array) -> Points:
        counts = np.diff(self.lanes.first)
        left, right = self._neighbours(rows.shape[1])
        wide_enough = rows[row.WIDTH] >= NARROW
        return Points(
            position=np.ascontiguousarray(rows[: row.Z + 1].T),
            heading=(rows[row.HEADING] + np.pi) % (2 * np.pi) - np.pi,
            width=rows[row.WIDTH].copy(),
            speed_limit=self._speed_limits(rows[row.SPEED].copy()),
            lane=np.repeat(np.arange(len(counts)), counts),
            left=left,
            right=right,
            may_change_left=(rows[row.MAY_LEFT] > 0) & (left != NONE) & wide_enough[left],
            may_change_right=(rows[row.MAY_RIGHT] > 0) & (right != NONE) & wide_enough[right],
            left_edge=rows[row.LEFT_EDGE].copy(),
            right_edge=rows[row.RIGHT_EDGE].copy(),
            signal=np.full(rows.shape[1], NONE),
        )

    def _neighbours(self, count: int) -> Array:
        """The points to the left and right. Adjacent strips share their s, which pairs them up."""
        sides = np.full((2, count), NONE)
        for lane, chain in enumerate(self.chains):
            first, stop = self.lanes.first[lane : lane + 2]
            wanted = _spaced(chain.length, stop - first - 1)
            cuts = _sample_at(chain, wanted).searchsorted(chain.offsets)
            for place, strip in enumerate(chain.strips):
                begin, end = cuts[place : place + 2]
                for side, other in enumerate((strip.left, strip.right)):
                    if begin < end and other is not None and other in self.places:
                        beside, its_place = self.places[other][0]
                        theirs = self.chains[beside].along(its_place)
                        theirs = theirs if other.forward == strip.forward else theirs[::-1]
                        distance = np.interp(wanted[begin:end], chain.along(place), theirs)
                        sides[side, first + begin : first + end] = self.point_at(beside, distance)
        return sides

    def _speed_limits(self, speed: Array) -> Array:
        """A way through a junction that has no limit takes the lowest of the lanes before it."""
        first, junction = self.lanes.first, self.lanes.junction
        missing = np.isnan(speed)
        speed[missing] = DEFAULT_SPEED
        lacking = np.logical_or.reduceat(missing, first[:-1])
        inheriting = np.flatnonzero(lacking & (junction != NONE)).tolist()
        for _ in range(3):  # junctions may follow one another with no lane between
            for lane in inheriting:
                if before := self.predecessors[lane]:
                    part = slice(first[lane], first[lane + 1])
                    speed[part][missing[part]] = min(speed[first[each + 1] - 1] for each in before)
            inheriting = [
                lane for lane in inheriting if any(junction[self.predecessors[lane]] != NONE)
            ]
        return speed


def _linked_chains(strips: Sequence[Strip]) -> list[Chain]:
    chains, total = [], 0.0
    for run in _runs(strips):
        chains.append(Chain(run))
        check_length(total := total + chains[-1].length)
    starting: dict[Strip, list[Chain]] = {}
    for chain in chains:
        starting.setdefault(chain.strips[0], []).append(chain)
    kept = [chain for chain in chains if chain.length >= _SHORTEST]
    for chain in kept:
        ahead, seen = list(chain.strips[-1].successors), set()
        for strip in ahead:  # grows as lanes too short to keep are stepped over
            if strip not in seen:
                seen.add(strip)
                for onward in starting.get(strip, ()):
                    if onward.length >= _SHORTEST:
                        chain.successors.append(onward)
                    else:
                        ahead += onward.strips[-1].successors
    return kept


def _runs(strips: Sequence[Strip]) -> Iterator[list[Strip]]:
    """Group the strips into lanes. A strip in a junction may be shared by several."""
    used: set[Strip] = set()
    # What the strips that begin a lane do not reach lies on closed loops.
    on_loops = (strip for strip in strips if strip not in used)
    for starts in (filter(_begins_lane, strips), on_loops):
        for start in starts:
            for run in [_stretch(start)] if start.junction is None else _ways(start):
                used.update(run)
                yield run


def _stretch(start: Strip) -> list[Strip]:
    run = [start]
    while len(ahead := run[-1].successors) == 1:
        if ahead[0] is start or _begins_lane(ahead[0]):
            break
        run.append(ahead[0])
    return run


def _begins_lane(strip: Strip) -> bool:
    before = strip.predecessors
    if not before or any(each.junction != strip.junction for each in before):
        return True
    return strip.junction is None and (len(before) > 1 or len(before[0].successors) > 1)


def _ways(entry: Strip) -> Iterator[list[Strip]]:
    runs = [[entry]]
    for run in runs:
        ahead = run[-1].successors
        within = [each for each in ahead if each.junction == entry.junction and each not in run]
        if not ahead or len(within) < len(ahead):
            yield run
        runs += [[*run, each] for each in within]
        if len(runs) > MAX_BRANCHES:
            raise InputError(
                f"the ways through {label('junction', entry.junction)} from "
                f"{label('road', entry.road)} have over {MAX_BRANCHES:,} lane sections. "
                "Split the junction."
            )


def _spaced(length: float, gaps: int) -> Array:
    return np.arange(gaps + 1) * (length / gaps)


def _sample_at(chain: Chain, distance: Array) -> Array:
    """The last sample at or before each distance."""
    return chain.distance[1:].searchsorted(distance, side="right")


def _resample(chain: Chain) -> Array:
    """The strips' rows at even distances: 1 m or just under, and less on a tight bend."""
    samples = chain.samples()
    turns = samples[row.HEADING, 1:] - samples[row.HEADING, :-1]
    samples[row.HEADING, 1:] -= 2 * np.pi * np.rint(turns / (2 * np.pi)).cumsum()
    centre = samples[row.X] + 1j * samples[row.Y]
    for spacing in (1.0, 0.7, 0.5):
        wanted = _spaced(chain.length, max(math.ceil(chain.length / spacing - 1e-9), 1))
        coarse = np.interp(wanted, chain.distance, centre)
        if np.abs(np.interp(chain.distance, wanted, coarse) - centre).max() <= _TOLERANCE:
            break
    rows = samples[:, _sample_at(chain, wanted)]
    for smooth in range(row.RIGHT_EDGE + 1):
        rows[smooth] = np.interp(wanted, chain.distance, samples[smooth])
    return rows
