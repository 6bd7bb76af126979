"""The settings of `task.gait`, which the state reads too."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from realward_sim.interfaces import Settings


class Gait(Settings):
    """The rhythm and the heights that the rewards ask for."""

    frequency: Annotated[float, Field(gt=0, le=10)]
    swing_share: Annotated[float, Field(gt=0, lt=1)]
    swing_height: PositiveFloat
    base_height: PositiveFloat
    linger: Annotated[float, Field(ge=0, le=10)]
