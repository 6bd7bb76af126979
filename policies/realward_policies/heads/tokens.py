"""The action-token head of the vision-language-action policies.

It predicts a waypoint for each joint at each knot of a chunk, with straight lines between knots.
A waypoint is an offset from the current angle, in one of `bins` bins. The gripper's is absolute,
because a grasp asks for a smaller opening than the jaw can reach.
"""

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_policies.encoders.backbone import VLASettings
from realward_policies.heads import LinearHead
from realward_policies.layers import add_constants

ABSOLUTE = ("gripper",)
LEAST_LOGIT = -30.0  # smaller weights would be denormal, on which a CPU is many times slower
PEAK_SCALE = 0.25  # most tokens lie near 0, and the layer's outputs should be of unit size


class ActionTokens(LinearHead):
    """A discretised Gaussian over each token's bins. Its outputs are the (knots, joints) peaks.

    Neighbouring bins then learn together, which few demonstrations could not teach free logits.
    Unlike other heads, it gives a log-probability for each token, and not their sum.
    """

    values: Tensor  # of the bins, from -1 to 1
    between: Tensor  # (steps, knots): the weights of linear interpolation
    knots: Tensor
    relative: Tensor
    centre: Tensor
    span: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, inputs: int, target: Channel, settings: VLASettings) -> None:
        if len(settings.spread) != target.size:
            raise InputError(f"model.spread needs {target.size} entries, one per joint.")
        super().__init__(inputs, len(settings.knots) * target.size)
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
        add_constants(self, {name: value.astype(np.float32) for name, value in constants.items()})
        add_constants(self, {"knots": knots})
        self.log_spread = nn.Parameter((torch.tensor(settings.spread) / self.span).log())

    @override
    def forward(self, input: Tensor) -> Tensor:
        return PEAK_SCALE * super().forward(input).reshape(-1, *self.shape)

    @override
    def mode(self, outputs: Tensor) -> Tensor:
        """The peaks, unrounded: rounding could make an export differ by a whole bin."""
        return outputs

    @override
    def sample(self, outputs: Tensor, random: torch.Generator, temperature: float = 1.0) -> Tensor:
        drawn = torch.rand((*outputs.shape, 1), generator=random, device=outputs.device)
        sums = self._weights(*self._peak_and_sharpness(outputs, temperature)).cumsum(dim=-1)
        return (sums[..., :-1] <= drawn * sums[..., -1:]).sum(dim=-1)

    @override
    def log_prob(self, outputs: Tensor, action: Tensor, temperature: float = 1.0) -> Tensor:
        peak, sharpness = self._peak_and_sharpness(outputs, temperature)
        own = ((self.values[action] - peak) * sharpness).square()
        return -own - self._weights(peak, sharpness).sum(dim=-1).log()

    def encode(self, chunk: Tensor, joints: Tensor) -> Tensor:
        """Turn (batch, steps, joints) targets in radians into (batch, knots, joints) tokens."""
        values = (chunk[:, self.knots] - self._origin(joints)) / self.span
        return ((values.clamp(-1.0, 1.0) + 1) / 2 * (len(self.values) - 1)).round().long()

    def chunk(self, values: Tensor, joints: Tensor) -> Tensor:
        """Turn tokens' values into (batch, steps, joints) targets in radians, within the limits."""
        knots = self._origin(joints) + self.span * values.clamp(-1.0, 1.0)
        return (self.between @ knots).clamp(self.low, self.high)

    def _weights(self, peak: Tensor, sharpness: Tensor) -> Tensor:
        """(batch, knots, joints, bins): each bin's probability, times a constant."""
        distance = (self.values - peak[..., None]) * sharpness[:, None]
        return (-distance.square()).clamp(min=LEAST_LOGIT).exp()

    def _peak_and_sharpness(self, peaks: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        """A peak beyond the last bin counts as on it, but keeps a gradient to draw it back."""
        within = peaks + (peaks.clamp(-1.0, 1.0) - peaks).detach()
        spread = self.log_spread.exp().clamp(min=1 / len(self.values))
        return within, (0.5 / temperature) ** 0.5 / spread

    def _origin(self, joints: Tensor) -> Tensor:
        return (self.centre + self.relative * joints)[:, None]
