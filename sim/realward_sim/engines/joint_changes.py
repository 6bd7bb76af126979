"""How a twin's joints differ from their description. A fit fills these in."""

from typing import Annotated

from pydantic import Field

from realward_sim.interfaces import Settings


class JointChanges(Settings):
    """Gains, friction and armature of a twin's joints, where they differ from the model's."""

    stiffness_gain: Annotated[float, Field(gt=0, le=10)] = 1.0
    damping_gain: Annotated[float, Field(ge=0, le=10)] = 1.0
    friction: Annotated[float, Field(ge=0, le=100)] | None = None  # N m; None keeps the model's
    armature: Annotated[float, Field(gt=0, le=10)] | None = None  # kg m²
