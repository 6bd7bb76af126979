"""A town as OpenDRIVE text."""

import cmath
from collections.abc import Iterator, Sequence

from realward_sim.driving.towns.curves import Piece
from realward_sim.driving.towns.parts import PAVEMENT, Arm, Junction, Move, Street, Town

# CARLA takes a link for a road's if any road has that id, so each kind has a range of its own.
FIRST_JUNCTION, FIRST_SIGNAL, FIRST_CONTROLLER = 1000, 2000, 3000
SIGNALS = {  # the types that CARLA gives an actor
    "lights": 'name="light" dynamic="yes" country="OpenDRIVE" type="1000001" height="1.2"',
    "stop": 'name="stop" dynamic="no" country="DE" type="206" height="0.8"',
}


def to_opendrive(town: Town, name: str, left_hand: bool, rotation: float) -> str:
    """Write a town as OpenDRIVE, turned by `rotation` rad and mirrored if `left_hand`."""
    return "\n".join(_Writer(town, left_hand, rotation).document(name)) + "\n"


def _mark(kind: str, colour: str = "white", change: str = "none") -> str:
    return (
        f'<roadMark sOffset="0" type="{kind}" weight="standard" color="{colour}" width="0.15" '
        f'laneChange="{change}"/>'
    )


def _cubic(value: float, slope: float = 0.0) -> str:
    return f'a="{value:.4f}" b="{slope:.8f}" c="0" d="0"'


class _Writer:
    """Mirroring a right-hand town negates every y, curvature, offset and lane id."""

    def __init__(self, town: Town, left_hand: bool, rotation: float) -> None:
        self.town, self.sign, self.turn = town, -1 if left_hand else 1, cmath.rect(1, rotation)
        self.road = {street: i + 1 for i, street in enumerate(town.streets)}
        self.junction = {junction: FIRST_JUNCTION + i for i, junction in enumerate(town.junctions)}
        self.meets = {arm: junction for junction in town.junctions for arm in junction.arms}
        signed = [a for a, at in self.meets.items() if a.lanes_in and at.control != "none"]
        self.signal = {arm: i for i, arm in enumerate(signed)}

    def document(self, name: str) -> Iterator[str]:
        yield '<?xml version="1.0" encoding="UTF-8"?>\n<OpenDRIVE>'
        # A road's traffic rule came with revision 1.5.
        yield f'<header revMajor="1" revMinor="{4 if self.sign > 0 else 5}" name="{name}">'
        yield "<geoReference><![CDATA[+proj=tmerc +lat_0=0 +lon_0=0]]></geoReference></header>"
        for street in self.town.streets:
            yield from self._street(street)
        first, count = {}, len(self.road) + 1
        for junction in self.town.junctions:
            first[junction] = count
            for move in junction.moves:
                yield from self._move(move, count, junction)
                count += 1
        for junction in self.town.junctions:
            for turn, signal in enumerate(self._lights(junction)):
                yield f'<controller id="{FIRST_CONTROLLER + signal}" name="turn" sequence="{turn}">'
                yield f'<control signalId="{FIRST_SIGNAL + signal}" type=""/></controller>'
        for junction in self.town.junctions:
            yield from self._junction(junction, first[junction])
        yield "</OpenDRIVE>"

    def _lights(self, junction: Junction) -> list[int]:
        if junction.control != "lights":
            return []
        return [self.signal[arm] for arm in junction.arms if arm.lanes_in]

    def _lane_id(self, arm: Arm, lane: int, inward: bool) -> int:
        profile = arm.street.profile
        number = (arm.lanes_in if inward else arm.lanes_out) - lane + bool(profile.median)
        return self.sign * (-number if inward == arm.at_end else number)

    def _road(
        self, road: int, junction: int, links: str, speed: int, pieces: Sequence[Piece]
    ) -> Iterator[str]:
        length, rule = sum(p.length for p in pieces), "" if self.sign > 0 else ' rule="LHT"'
        yield f'<road name="" length="{length:.6f}" id="{road}" junction="{junction}"{rule}>'
        yield f"<link>{links}</link>"
        kind = "motorway" if speed >= 80 else "town"
        yield f'<type s="0" type="{kind}"><speed max="{speed}" unit="km/h"/></type>\n<planView>'
        s = 0.0
        for piece in pieces:
            start, heading = piece.start * self.turn, cmath.phase(piece.direction * self.turn)
            arc = f'<arc curvature="{self.sign * piece.curvature:.10e}"/>'
            yield (
                f'<geometry s="{s:.6f}" x="{start.real:.6f}" y="{self.sign * start.imag:.6f}" '
                f'hdg="{self.sign * heading:.9f}" length="{piece.length:.6f}">'
                f"{arc if piece.curvature else '<line/>'}</geometry>"
            )
            s += piece.length
        yield f'</planView>\n<elevationProfile><elevation s="0" {_cubic(0)}/></elevationProfile>'

    def _lanes(
        self, offset: tuple[float, float], centre: str, sides: dict[int, list[tuple[str, str]]]
    ) -> Iterator[str]:
        """`sides` has each lane's type and content from the centre outwards, -1 being right."""
        yield f'<lanes><laneOffset s="0" {_cubic(self.sign * offset[0], self.sign * offset[1])}/>'
        yield '<laneSection s="0">'
        for tag, side in (("left", 1), ("center", 0), ("right", -1)):
            lanes = list(enumerate(sides.get(side * self.sign, []), 1))
            if side == 0:
                lanes = [(0, ("none", centre))]
            if lanes:
                yield f"<{tag}>"
                for number, (kind, content) in lanes[::-1] if side > 0 else lanes:
                    yield f'<lane id="{side * number}" type="{kind}" level="false">{content}</lane>'
                yield f"</{tag}>"
        yield "</laneSection></lanes>"

    def _street(self, street: Street) -> Iterator[str]:
        profile, arms = street.profile, (Arm(street, False), Arm(street, True))
        links = "".join(
            f'<{tag} elementType="junction" elementId="{self.junction[self.meets[arm]]}"/>'
            for tag, arm in zip(("predecessor", "successor"), arms, strict=True)
        )
        yield from self._road(self.road[street], -1, links, profile.speed, street.pieces)
        sides = {}
        for side, count in ((-1, profile.forward), (1, profile.backward)):
            median = ("median", _width(profile.median / 2) + _mark("solid"))
            lanes = [median] if profile.median else []
            for lane in range(count):
                mark = _mark("solid") if lane == count - 1 else _mark("broken", change="both")
                lanes.append(("driving", _width(profile.width) + mark))
            verge = _PAVEMENT if profile.paved else ("shoulder", _width(profile.verge))
            sides[side] = [*lanes, verge]
        centre = _mark("none" if profile.median else "solid", "yellow")
        offset = (profile.forward - profile.backward) * profile.width / 2
        yield from self._lanes((offset, 0.0), centre, sides)
        yield "<signals>"
        for arm in arms:
            if arm in self.signal:
                yield self._signal(arm)
        yield "</signals></road>"

    def _signal(self, arm: Arm) -> str:
        """It stands on the pavement beside its stop line, at the edge of the junction."""
        s = arm.street.length - 0.01 if arm.at_end else 0.01
        t = self.sign * (-1 if arm.at_end else 1) * (arm.street.profile.half + 0.7)
        low, high = sorted(self._lane_id(arm, lane, True) for lane in (0, arm.lanes_in - 1))
        return (
            f'<signal id="{FIRST_SIGNAL + self.signal[arm]}" s="{s:.3f}" t="{t:.3f}" '
            f'{SIGNALS[self.meets[arm].control]} subtype="-1" value="-1" width="0.6" zOffset="0" '
            f'orientation="{"+" if arm.at_end else "-"}" hOffset="0" pitch="0" roll="0">'
            f'<validity fromLane="{low}" toLane="{high}"/></signal>'
        )

    def _move(self, move: Move, road: int, junction: Junction) -> Iterator[str]:
        """A road of one lane, whose line is that lane's centre."""
        links = "".join(
            f'<{tag} elementType="road" elementId="{self.road[arm.street]}" '
            f'contactPoint="{"end" if arm.at_end else "start"}"/>'
            for tag, arm in (("predecessor", move.source), ("successor", move.target))
        )
        before, after = move.source.street.profile, move.target.street.profile
        speed = min(before.speed, after.speed)
        yield from self._road(road, self.junction[junction], links, speed, move.pieces)
        widening = (after.width - before.width) / sum(piece.length for piece in move.pieces)
        lane = (
            f'<link><predecessor id="{self._lane_id(move.source, move.source_lane, True)}"/>'
            f'<successor id="{self._lane_id(move.target, move.target_lane, False)}"/></link>'
            f"{_width(before.width, widening)}{_mark('none')}"
        )
        lanes = [("driving", lane)]
        if move.by_kerb and before.paved and after.paved:
            lanes.append(_PAVEMENT)
        yield from self._lanes((before.width / 2, widening / 2), _mark("none"), {-1: lanes})
        yield "</road>"

    def _junction(self, junction: Junction, first_road: int) -> Iterator[str]:
        yield f'<junction id="{self.junction[junction]}" name="">'
        for i, move in enumerate(junction.moves):
            yield (
                f'<connection id="{i}" incomingRoad="{self.road[move.source.street]}" '
                f'connectingRoad="{first_road + i}" contactPoint="start"><laneLink '
                f'from="{self._lane_id(move.source, move.source_lane, True)}" to="{-self.sign}"/>'
                "</connection>"
            )
        for turn, signal in enumerate(self._lights(junction)):
            yield f'<controller id="{FIRST_CONTROLLER + signal}" type="0" sequence="{turn}"/>'
        yield "</junction>"


def _width(value: float, slope: float = 0.0) -> str:
    return f'<width sOffset="0" {_cubic(value, slope)}/>'


_PAVEMENT = ("sidewalk", _width(PAVEMENT) + '<height sOffset="0" inner="0.15" outer="0.15"/>')
