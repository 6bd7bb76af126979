"""What a town is made of. Traffic keeps right here; the writer mirrors a left-hand town."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from realward_sim.driving.towns.curves import NoRoom, Piece, joining

PAVEMENT, SHOULDER = 2.0, 1.0  # m wide
TIGHTEST_TURN = 4.8  # m, at the centre of a lane


class Profile(NamedTuple):
    """A cross-section, centred on the street's line."""

    forward: int  # lanes
    backward: int
    width: float  # m, of each lane
    speed: int  # km/h
    median: float = 0.0  # m
    paved: bool = True  # it has pavements, or else hard shoulders

    @property
    def half(self) -> float:
        """The distance in metres from the middle to the kerb."""
        return ((self.forward + self.backward) * self.width + self.median) / 2

    @property
    def verge(self) -> float:
        """The width in metres of the pavement or hard shoulder."""
        return PAVEMENT if self.paved else SHOULDER

    @property
    def outer_lane(self) -> float:
        """The distance in metres from the middle to the centre of the lane by the kerb."""
        return self.half - self.width / 2


@dataclass(eq=False)
class Street:
    """A road from one junction to another."""

    profile: Profile
    pieces: list[Piece] = field(default_factory=list)

    @property
    def length(self) -> float:
        """The length in metres of its centre line."""
        return sum(piece.length for piece in self.pieces)


class Arm(NamedTuple):
    """One end of a street, seen from its junction. Lanes count from 0 at the driver's right."""

    street: Street
    at_end: bool

    @property
    def lanes_in(self) -> int:
        """The number of lanes that enter the junction."""
        return self.street.profile.forward if self.at_end else self.street.profile.backward

    @property
    def lanes_out(self) -> int:
        """The number of lanes that leave the junction."""
        return self.street.profile.backward if self.at_end else self.street.profile.forward

    def pose(self, lane: int, inward: bool) -> tuple[complex, complex]:
        """Return where a lane meets the junction, and its direction of travel."""
        piece, profile = self.street.pieces[-1 if self.at_end else 0], self.street.profile
        place, direction = piece.at(piece.length if self.at_end else 0.0)
        if inward != self.at_end:
            direction = -direction
        return place - 1j * direction * (profile.outer_lane - lane * profile.width), direction


class Move(NamedTuple):
    """A way through a junction."""

    source: Arm
    source_lane: int
    target: Arm
    target_lane: int
    pieces: list[Piece]
    by_kerb: bool  # no other way lies to its right


def move(source: Arm, lane: int, target: Arm, target_lane: int, by_kerb: bool = False) -> Move:
    """Connect two lanes through a junction, or raise NoRoom if the turn is too tight."""
    pieces = joining(*source.pose(lane, inward=True), *target.pose(target_lane, inward=False))
    if any(abs(piece.curvature) > 1 / TIGHTEST_TURN for piece in pieces):
        raise NoRoom
    return Move(source, lane, target, target_lane, pieces, by_kerb and lane == target_lane == 0)


Control = Literal["lights", "stop", "none"]


@dataclass(eq=False)
class Junction:
    """The streets that meet at one place, and the moves between their lanes."""

    arms: list[Arm]
    moves: list[Move]
    control: Control = "none"


@dataclass
class Town:
    """A town's layout, before it is written as OpenDRIVE."""

    streets: list[Street] = field(default_factory=list)
    junctions: list[Junction] = field(default_factory=list)
