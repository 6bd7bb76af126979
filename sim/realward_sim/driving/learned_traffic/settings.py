"""What can be set for learning traffic. The values are explained in `configs/task/traffic.yaml`."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator
from typing_extensions import override

from realward_hardware.errors import suggest
from realward_sim.driving.settings import Driving
from realward_sim.interfaces import Command, IdleKeys, Settings

Share = Annotated[float, Field(gt=0, le=1)]
Factor = Annotated[float, Field(ge=1, le=3)]


class Style(Settings):
    """The weights of the closed loop's reward."""

    collision: NonNegativeFloat
    off_road: NonNegativeFloat
    comfort: NonNegativeFloat
    alignment: NonNegativeFloat
    centring: NonNegativeFloat
    velocity: NonNegativeFloat
    time: NonNegativeFloat
    signal: NonNegativeFloat
    speeding: NonNegativeFloat
    pressure: NonNegativeFloat
    caution: Annotated[float, Field(ge=0, le=2)]


class Horizon(Settings):
    """How long a candidate's rollout lasts, and how much room it leaves for others."""

    seconds: Annotated[float, Field(ge=0.5, le=4)]
    discount: Share
    margin: Factor
    stretch: Factor
    widening: Factor


class Traffic(Driving):
    """The driving task, with what its background vehicles learn from."""

    stage: Literal["imitation", "closed_loop"]
    moments: Annotated[int, Field(ge=100, le=2_000_000)]
    standing_share: Share
    held_out: Share
    style: str
    styles: dict[str, Style]
    horizon: Horizon

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        yield ["reward"], "it is the car's. The traffic's weights are in task.styles"
        yield from super().idle_keys(command)
        imitation, rewards = ["moments", "standing_share"], ["style", "styles", "horizon"]
        if command.verb == "eval":
            yield [*imitation, *rewards], "only training uses it"
        elif self.stage == "imitation":
            yield rewards, "only task.stage=closed_loop has a reward"
        else:
            yield imitation, "only task.stage=imitation reads it"
            unused = [f"styles.{name}" for name in self.styles if name != self.style]
            yield unused, f"task.style is {self.style}"
        if self.recordings is None:
            yield ["held_out"], "it is a share of task.recordings"
        else:
            yield ["moments"], "task.recordings gives the moments"

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.style not in self.styles:
            raise ValueError(
                f"there is no style {self.style!r}. {suggest(self.style, self.styles)}"[:-1]
            )
        if self.traffic is not None:
            raise ValueError("the policy is the traffic here, so task.traffic must stay null")
        if self.rate_hz % 5:
            raise ValueError("rate_hz must be a multiple of 5, the planner's rate")
        return self
