"""The three kinds of guidance, each a switch. The values are explained in `configs/algo/`."""

import math
from typing import Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from typing_extensions import override

from realward_policies.bounds import Fraction
from realward_sim.interfaces import Command, IdleKeys, Settings


class ValueMargin(Settings):
    """Value-Margin Regularisation (VMR): critics learn that the teacher's action is worth more."""

    enabled: bool
    margin: PositiveFloat
    weight: PositiveFloat
    hold_steps: NonNegativeInt
    end_steps: PositiveInt

    @model_validator(mode="after")
    def _ends_after_holding(self) -> Self:
        if self.end_steps <= self.hold_steps:
            raise ValueError("end_steps must be more than hold_steps")
        return self

    def weight_at(self, env_steps: int) -> float:
        """The loss's weight, which holds until `hold_steps` and falls to 0 at `end_steps`."""
        left = (self.end_steps - env_steps) / (self.end_steps - self.hold_steps)
        return self.enabled * self.weight * min(max(left, 0.0), 1.0)


class ActionGuidance(Settings):
    """Advantage-Weighted Action Guidance (AWAG): the actor imitates a teacher who does better."""

    enabled: bool
    temperature: PositiveFloat
    max_weight: PositiveFloat
    weight: PositiveFloat
    end_steps: PositiveInt | None

    def weight_at(self, env_steps: int) -> float:
        """The loss's weight, which falls along a cosine to 0 at any `end_steps`."""
        done = min(env_steps / self.end_steps, 1.0) if self.end_steps else 0.0
        return self.enabled * self.weight * (1 + math.cos(math.pi * done**0.7)) / 2


class ClipBonus(Settings):
    """A reward bonus for actions that a CLIP-style model finds fitting for the scene."""

    enabled: bool
    weight: PositiveFloat


class GuidanceSettings(Settings):
    """The keys that a learner with teachers adds to `algo`."""

    vmr: ValueMargin
    awag: ActionGuidance
    clip_bonus: ClipBonus
    answered_share: Fraction
    trusted_after: NonNegativeInt

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if command.value("teacher.kind") != "none":
            return
        keys = [name for name, part in (("vmr", self.vmr), ("awag", self.awag)) if part.enabled]
        if not self.clip_bonus.enabled:
            keys.append("answered_share")
        yield [*keys, "trusted_after"], "with teacher=none, nobody suggests actions"
