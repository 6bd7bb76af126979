"""What surrounds another trainer's network, in our terms: its observation, joints and rate."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from realward_hardware.errors import InputError
from realward_sim.interfaces import Range, Settings

MAX_HISTORY = 200  # steps
LARGEST = float(np.finfo(np.float32).max)  # stands for infinity, which neither JSON nor C99 has
Bound = Annotated[float, BeforeValidator(lambda x: float(np.clip(float(x), -LARGEST, LARGEST)))]
UNBOUNDED = (-LARGEST, LARGEST)
Age = Annotated[int, Field(ge=0, lt=MAX_HISTORY)]
HistoryOrder = Literal["term", "time"]
Quantity = Literal[
    "angular_velocity", "gravity", "orientation", "velocity_command", "gait_phase",
    "joint_position", "joint_velocity", "last_action", "height_scan",
]  # fmt: skip
_FIXED_SIZES = {
    "angular_velocity": 3,
    "gravity": 3,
    "orientation": 4,
    "velocity_command": 3,
    "gait_phase": 2,
}


class Reading(Settings):
    """One observation term: clip(quantity - offset) * scale, or with the clip last."""

    name: str  # as its own config calls it
    quantity: Quantity
    joints: tuple[str, ...] = ()  # of a joint quantity or the last action, in the term's order
    cells: tuple[int, ...] = ()  # of the flattened height_scan, in the term's order
    mount: tuple[float, float, float, float] = (1.0, 0.0, 0.0, 0.0)  # sensor to body; w, x, y, z
    w_last: bool = False  # an orientation is x, y, z, w
    w_positive: bool = False  # an orientation has the sign that makes w >= 0
    period: PositiveFloat = 1.0  # s, of gait_phase, which is a sine and then a cosine
    rest_below: NonNegativeFloat = 0.0  # gait_phase is (0, 0) while the command is shorter
    offset: tuple[float, ...] = (0.0,)  # one for all elements, or one each
    scale: tuple[float, ...] = (1.0,)  # likewise
    clip: Range[Bound] = UNBOUNDED
    scale_first: bool = False
    ages: Annotated[tuple[Age, ...], Field(min_length=1, max_length=MAX_HISTORY)] = (0,)  # steps

    @property
    def size(self) -> int:
        """The number of values that the term has at one step."""
        return _FIXED_SIZES.get(self.quantity) or len(self.joints or self.cells)

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if not self.size:
            raise InputError(f"The term {self.name} has no values.")
        for field in ("offset", "scale"):
            if (count := len(getattr(self, field))) not in (1, self.size):
                raise InputError(
                    f"The term {self.name} has {self.size} values, but its {field} has {count}."
                )
        return self


class Observation(Settings):
    """The network's input, as a sequence of terms and their history.

    In `term` order each reading's history stays together; in `time` order each step's readings do.
    Steps before an episode count as its `first`, or as `zeros`.
    """

    readings: Annotated[tuple[Reading, ...], Field(min_length=1, max_length=64)]
    history_order: HistoryOrder = "term"
    history_start: Literal["first", "zeros"] = "first"

    @property
    def size(self) -> int:
        """The number of values in the network's input, history included."""
        return sum(reading.size * len(reading.ages) for reading in self.readings)

    def itemised(self) -> str:
        """Lists the terms with their sizes, for a message."""
        return ", ".join(
            f"{r.name} {r.size}" + (f" x {len(r.ages)} steps" if len(r.ages) > 1 else "")
            for r in self.readings
        )

    @model_validator(mode="after")
    def _steps_line_up(self) -> Self:
        first = self.readings[0]
        for reading in self.readings if self.history_order == "time" else ():
            if reading.ages != first.ages:
                raise InputError(
                    f"The history is in time order, but the term {reading.name} has "
                    f"{len(reading.ages)} steps and {first.name} has {len(first.ages)}."
                )
        return self


class Joint(Settings):
    """A driven joint. Its target is clip(offset + scale * clip(action)), in rad."""

    name: str
    pose: float  # rad, when standing
    stiffness: NonNegativeFloat  # N m/rad; 0 if the config does not tell
    damping: NonNegativeFloat  # N m s/rad
    offset: float
    scale: float
    action_clip: Range[Bound] = UNBOUNDED
    target_clip: Range[Bound] = UNBOUNDED

    def with_gains(self, stiffness: float, damping: float) -> Self:
        """Returns the joint with this stiffness (N m/rad) and damping (N m s/rad)."""
        return self.model_copy(update={"stiffness": stiffness, "damping": damping})


class Description(Settings):
    """All that a foreign network needs around it to drive a legged robot."""

    observation: Observation
    joints: Annotated[tuple[Joint, ...], Field(min_length=1)]  # in the order of the actions
    rate_hz: PositiveFloat
    # Those of training, if known: forward and sideways in m/s, and yaw rate in rad/s.
    commands: tuple[Range[float], Range[float], Range[float]] | None = None
    notes: tuple[str, ...] = ()  # what a user should know about the translation
    gap_hint: str = ""  # how this kind of config can come to list too few terms

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The driven joints, in the order of the network's actions."""
        return tuple(joint.name for joint in self.joints)

    @model_validator(mode="after")
    def _each_joint_once(self) -> Self:
        names = self.joint_names
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two actions drive the joint {twice[0]}.")
        return self
