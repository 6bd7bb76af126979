"""Feature terms for walking."""

import math
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_hardware.robots.legged import SCAN_POINTS, gait_level, moving_share
from realward_policies.features.term import Inputs, Term, feature_term
from realward_sim.interfaces import EnvSpec, Mirror


@feature_term("gravity")
class Gravity(Term):
    """The direction of gravity in the body frame."""

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__(spec)
        self.read("orientation")
        self.mirror = Mirror.of_signs(1, -1, 1)

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        return -inputs.rotation()[:, 2], memory


@feature_term("gait_clock")
class GaitClock(Term):
    """The sine and cosine of the gait's phase, faded out `linger` s after a zero command."""

    def __init__(
        self, spec: EnvSpec, *, frequency: PositiveFloat, linger: NonNegativeFloat = 0.0
    ) -> None:
        super().__init__(spec)
        self.read("velocity_command")
        self.memory_size, self.advance = 1 + bool(linger), frequency * self.step_seconds
        self.linger_steps = linger / self.step_seconds
        self.mirror = Mirror.of_signs(-1, -1)  # half a period later, the other legs swing

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        phase, command = memory[:, :1], inputs["velocity_command"]
        angle = 2 * math.pi * phase
        clock = torch.cat([angle.sin(), angle.cos()], dim=1)
        later = phase + self.advance
        phase = later - later.floor()
        if not self.linger_steps:
            return clock * moving_share(command), phase
        level = gait_level(memory[:, 1:], command, self.linger_steps)
        return clock * level.clip(0, 1), torch.cat([phase, level], dim=1)


@feature_term("height_scan")
class HeightScan(Term):
    """A window of the scan, less the height at its centre: the shape of the ground, in m.

    The height at the centre itself comes last.
    """

    def __init__(
        self,
        spec: EnvSpec,
        *,
        behind: Annotated[float, Field(ge=0, le=0.8)],
        ahead: Annotated[float, Field(ge=0, le=0.8)],
        aside: Annotated[float, Field(ge=0, le=0.5)],
        limit: PositiveFloat = 1.0,
    ) -> None:
        super().__init__(spec)
        if self.read("height_scan").shape != SCAN_POINTS.shape[:2]:
            raise InputError(f"it needs a height_scan of {SCAN_POINTS.shape[:2]} points.")
        x, y = SCAN_POINTS[:, 0, 0], SCAN_POINTS[0, :, 1]
        rows = np.flatnonzero((x >= -behind - 1e-6) & (x <= ahead + 1e-6)).tolist()
        columns = np.flatnonzero(np.abs(y) <= aside + 1e-6).tolist()
        self.rows, self.columns = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        self.centre, self.limit = (len(x) // 2, len(y) // 2), limit
        cells = np.arange(len(rows) * len(columns)).reshape(len(rows), -1)
        self.mirror = Mirror(
            (*cells[:, ::-1].ravel().tolist(), cells.size), (1.0,) * (cells.size + 1)
        )

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        scan = inputs["height_scan"]
        centre = scan[:, self.centre[0], self.centre[1], None]
        relief = (centre - scan[:, self.rows, self.columns].flatten(1)).clamp(
            -self.limit, self.limit
        )
        return torch.cat([relief, centre], dim=1), memory
