"""Action tokens: one per joint at each knot of a chunk, with straight lines between the knots.

A token is one of `bins` values from -1 to 1. For an arm joint that is the way from its present
angle, in units of `span`. For the gripper it is the opening, since a grasp asks for more than the
jaw can reach.
"""

import numpy as np
import torch
from torch import Tensor, nn

from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_policies.vla.backbone import VLASettings

ABSOLUTE = ("gripper",)
FAR = 30.0  # in logits


class ActionTokens(nn.Module):
    """The logits of a token fall off with the square of their distance from the head's output.

    Neighbouring bins then learn together, which few demonstrations could not teach free logits.
    """

    values: Tensor
    between: Tensor
    knots: Tensor
    relative: Tensor
    centre: Tensor
    span: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, target: Channel, settings: VLASettings) -> None:
        super().__init__()
        if len(settings.spread) != target.size:
            raise InputError(f"model.spread needs {target.size} entries, one per joint.")
        self.steps, self.shape = settings.knots[-1] + 1, (len(settings.knots), target.size)
        low, high = np.array(target.low), np.array(target.high)
        relative = np.array([label not in ABSOLUTE for label in target.labels])
        steps, knots = np.arange(self.steps), settings.knots
        constants = {
            "values": np.linspace(-1, 1, settings.bins),
            "between": np.transpose([np.interp(steps, knots, one) for one in np.eye(len(knots))]),
            "relative": relative,
            "centre": np.where(relative, 0, (low + high) / 2),
            "span": np.where(relative, settings.span, (high - low) / 2),
            "low": low,
            "high": high,
        }
        for name, value in constants.items():
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32), persistent=False)
        self.register_buffer("knots", torch.tensor(knots), persistent=False)
        self.log_spread = nn.Parameter((torch.tensor(settings.spread) / self.span).log())

    def encode(self, chunk: Tensor, joints: Tensor) -> Tensor:
        """(batch, steps, joints) in radians, to (batch, knots, joints) tokens."""
        values = (chunk[:, self.knots] - self._origin(joints)) / self.span
        return ((values.clamp(-1.0, 1.0) + 1) / 2 * (len(self.values) - 1)).round().long()

    def chunk(self, values: Tensor, joints: Tensor) -> Tensor:
        """Tokens' values, to joint targets within the limits."""
        knots = self._origin(joints) + self.span * values.clamp(-1.0, 1.0)
        return (self.between @ knots).clamp(self.low, self.high)

    def weights(self, peaks: Tensor, temperature: float = 1.0) -> Tensor:
        """(batch, knots, joints, bins): each token's probability, times a constant."""
        within, sharpness = self._shape(peaks, temperature)
        distance = (self.values - within[..., None]) * sharpness[:, None]
        # Smaller ones would be denormal numbers, on which a CPU is many times slower.
        return (-distance.square()).clamp(min=-FAR).exp()

    def log_probability(self, peaks: Tensor, tokens: Tensor, temperature: float = 1.0) -> Tensor:
        within, sharpness = self._shape(peaks, temperature)
        own = ((self.values[tokens] - within) * sharpness).square()
        return -own - self.weights(peaks, temperature).sum(dim=-1).log()

    def _shape(self, peaks: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        """A peak beyond the last bin counts as on it, but can still be drawn back."""
        within = peaks + (peaks.clamp(-1.0, 1.0) - peaks).detach()
        spread = self.log_spread.exp().clamp(min=1 / len(self.values))
        return within, (0.5 / temperature) ** 0.5 / spread

    def _origin(self, joints: Tensor) -> Tensor:
        return (self.centre + self.relative * joints)[:, None]
