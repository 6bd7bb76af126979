"""`model=vla_small`: each camera points at what the instruction means, and an MLP turns
those points into offsets from the hand. The sentence encoder is frozen, and runs outside."""

from typing import Annotated, cast

import torch
from pydantic import Field
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.robots.arm import INSTRUCTION, JOINT_POSITION
from realward_policies.bounds import Width
from realward_policies.encoders.backbone import Backbone, VLASettings, cameras_of
from realward_policies.layers import mlp
from realward_sim.interfaces import EnvSpec, Tensors
from realward_sim.interfaces.trials import LANDMARKS, SKILL

CELL = 4  # pixels along a cell of a heat map
POINT = 4  # numbers per keypoint: right, down, whether it is in view, and how spread out it is
COARSE, FINE = 0.08, 0.02  # m: the head sees each offset at both scales
EMBEDDING_GAIN = 8.0  # a unit vector of 384 numbers has small entries


class SmallSettings(VLASettings):
    """`model=vla_small`: the widths of the convolutions, the locator and the free features."""

    width: Annotated[int, Field(ge=4, le=512)]
    locator: Annotated[list[Width], Field(min_length=1, max_length=8)]
    free_features: Width

    @override
    def backbone(self, spec: EnvSpec) -> "SmallBackbone":
        return SmallBackbone(spec, self)


class KeypointDetector(nn.Module):
    """A heat map per landmark over one camera's cells, with one more bin for "not in view"."""

    places: Tensor

    def __init__(self, pixels: int, width: int) -> None:
        super().__init__()
        self.cells = pixels // CELL
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, width // 2, 4, stride=2, padding=1), nn.ReLU()),
            *(nn.Conv2d(width // 2, width, 3, stride=2, padding=1), nn.ReLU()),
            *(nn.Conv2d(width, width, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(width, width, 3, padding=2, dilation=2), nn.ReLU()),
        )
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
        self.queries = nn.Linear(INSTRUCTION.size, len(LANDMARKS) * (width + 1))
        line = torch.linspace(-1, 1, self.cells)
        places = torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=2).reshape(-1, 2)
        self.register_buffer("places", places, persistent=False)

    def forward(self, image: Tensor, words: Tensor) -> Tensor:
        """Map (batch, rows, columns, 3) images to (batch, landmarks, cells + 1) log heat maps."""
        cells = self.layers((image.permute(0, 3, 1, 2).float() - 128) / 64).flatten(2)
        queries = self.queries(words).reshape(-1, len(LANDMARKS), cells.shape[1] + 1)
        logits = torch.cat([queries[:, :, 1:] @ cells, 4 * queries[:, :, :1]], dim=2)
        return logits.log_softmax(dim=2)

    def keypoints(self, heat: Tensor) -> Tensor:
        """The (batch, landmarks, POINT) keypoints, which fade to 0 as a landmark leaves view."""
        in_view, weights = 1 - heat[:, :, -1:].exp(), heat[:, :, :-1].softmax(dim=2)
        mean = weights @ self.places
        variance = (weights @ self.places.square() - mean.square()).sum(dim=2, keepdim=True)
        return in_view * torch.cat([2 * mean, torch.ones_like(in_view), 2 * variance], dim=2)


class SmallBackbone(Backbone):
    """Locates landmarks from keypoints. Its free features are zero until a learner tunes it."""

    grounded: Tensor

    def __init__(self, spec: EnvSpec, settings: SmallSettings) -> None:
        super().__init__()
        self.cameras = cameras_of(spec)
        self.channels = (*self.cameras, INSTRUCTION, JOINT_POSITION)
        self.eyes = nn.ModuleList(
            KeypointDetector(camera.shape[0], settings.width) for camera in self.cameras
        )
        self.skill = nn.Linear(INSTRUCTION.size, SKILL.size)
        percepts = len(self.cameras) * len(LANDMARKS) * POINT + SKILL.size + JOINT_POSITION.size
        self.locator = mlp(percepts, settings.locator, "silu", len(LANDMARKS) * 3, exact=True)
        self.free = nn.Linear(percepts + INSTRUCTION.size, settings.free_features)
        nn.init.zeros_(self.free.weight)
        nn.init.zeros_(self.free.bias)
        self.size = 2 * len(LANDMARKS) * 3 + SKILL.size + settings.free_features
        self.register_buffer("grounded", torch.zeros(()))  # 1 once it has been pretrained

    @override
    def forward(self, channels: Tensors) -> Tensor:
        percepts = self.percepts(channels)
        offsets = self.offsets(percepts).flatten(1)
        free = self.free(torch.cat([percepts, channels[INSTRUCTION.name]], dim=1)).tanh()
        parts = [offsets / COARSE, (offsets / FINE).tanh(), 2 * percepts[:, : SKILL.size], free]
        return torch.cat(parts, dim=1)

    def detect(self, channels: Tensors) -> tuple[list[Tensor], Tensor]:
        """Each camera's heat maps, and the logits of the skill that the words ask for."""
        words = EMBEDDING_GAIN * channels[INSTRUCTION.name]
        pairs = zip(self.eyes, self.cameras, strict=True)
        return [eye(channels[camera.name], words) for eye, camera in pairs], self.skill(words)

    def percepts(self, channels: Tensors) -> Tensor:
        """The locator's input: the skill's probabilities, all keypoints, and the joint angles."""
        heats, skill = self.detect(channels)
        eyes = cast(list[KeypointDetector], self.eyes)
        points = [eye.keypoints(heat).flatten(1) for eye, heat in zip(eyes, heats, strict=True)]
        return torch.cat([skill.softmax(dim=1), *points, 2 * channels[JOINT_POSITION.name]], dim=1)

    def offsets(self, percepts: Tensor) -> Tensor:
        """The (batch, landmarks, 3) offsets in m, as `interfaces.trials.OFFSETS` defines them."""
        return COARSE * self.locator(percepts).reshape(-1, len(LANDMARKS), 3)
