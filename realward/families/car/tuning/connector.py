"""Refits the linear map from a VLM's vision tower to its tokens, once the tower is cut short.

The language model cannot read the lower layers through the old map, and teaching it by gradient
descent would take a pass through all of its layers for each batch. Ridge regression instead makes
the mean of an image's tokens predict a code of the expert's action.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from realward.families.car.tuning.fitting import in_passes
from realward.families.car.tuning.scenes import Scenes
from realward_hardware.vlm import anchors
from realward_policies.vlm.loading import connector_of
from realward_policies.vlm.vlm import VisionLanguageModel

RIDGE = 0.3  # of the features' variance
MAX_SCENES = 8000  # the solve is cubic in them
ACCELERATION_SCALE, STEERING_SCALES = 2.0, (0.07, 0.25)  # m/s²; rad


@torch.no_grad()
def refit(vlm: VisionLanguageModel, scenes: Scenes) -> Tensor:
    """Refit the model's connector in place, and return its new weight."""
    linear = connector_of(vlm.model)
    features, usual = _entering(vlm, scenes)
    # The map has no bias. So each token's usual input keeps its old output, and the fit has the
    # other directions.
    basis, _ = torch.linalg.qr(usual.T)
    features -= features @ basis @ basis.T
    gram = features @ features.T
    gram.diagonal().add_(RIDGE * gram.diagonal().mean())
    fitted = torch.linalg.solve(gram, _codes(scenes)).T @ features

    old = linear.weight.float().cpu()
    directions, _ = torch.linalg.qr(torch.randn(len(old), len(fitted)))
    size = (features @ fitted.T).square().sum(dim=1).mean().sqrt().clamp(min=1e-6)
    gain = (usual @ old.T).norm(dim=1).mean() / size  # as loud as a token is anyway
    return linear.weight.copy_(old @ basis @ basis.T + gain * directions @ fitted)


def _entering(vlm: VisionLanguageModel, scenes: Scenes) -> tuple[Tensor, Tensor]:
    """The map's input: averaged over each scene's tokens, and over the scenes for each token."""
    by_scene: list[Tensor] = []
    by_token: list[Tensor] = []

    def note(_: torch.nn.Module, inputs: tuple[Tensor]) -> None:
        by_scene.append(inputs[0].float().mean(dim=1).cpu())
        by_token[:] = [sum(by_token) + inputs[0].float().sum(dim=0).cpu() / len(scenes)]

    with connector_of(vlm.model).register_forward_pre_hook(note):
        for part in in_passes(scenes.situations, "vision tower"):
            vlm.model.get_image_features(vlm.encode(part)["pixel_values"])
    return torch.cat(by_scene), by_token[0]


def _codes(scenes: Scenes) -> Tensor:
    along, across = map(torch.tensor, np.divmod(scenes.anchors, len(anchors.LATERAL)))
    acceleration, steering = torch.tensor(scenes.actions, dtype=torch.float32).split(1, dim=1)
    parts = [
        one_hot(along, len(anchors.LONGITUDINAL)),
        one_hot(across, len(anchors.LATERAL)),
        (acceleration / ACCELERATION_SCALE).tanh(),
        (steering / torch.tensor(STEERING_SCALES)).tanh(),
    ]
    codes = torch.cat(parts, dim=1)
    return codes - codes.mean(dim=0)
