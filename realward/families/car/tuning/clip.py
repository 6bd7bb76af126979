"""Aligns a CLIP-style model with the expert: LoRA in its image tower, and shifts of its anchors."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from realward.families.car.tuning.fitting import TopLayers, fit, in_passes
from realward.families.car.tuning.scenes import Scenes
from realward.families.car.tuning.settings import Recipe
from realward_hardware.vlm import anchors
from realward_policies.vlm.clip import ActionAlignment
from realward_policies.vlm.loading import add_lora, cut_vision_tower, write_tensor
from realward_policies.vlm.tuned import ANCHORS


class _Anchors(nn.Module):
    """The text tower's embeddings, each shifted by what it shares with others.

    There are only 720 texts, so tuning their embeddings stands in for tuning the text tower. A
    shift for each label, alone and with each command and speed bin, lets rare anchors learn too.
    """

    def __init__(self, embedded: Tensor) -> None:
        super().__init__()
        self._embedded = embedded.view(
            len(anchors.COMMANDS),
            len(anchors.SPEEDS),
            len(anchors.LONGITUDINAL),
            len(anchors.LATERAL),
            -1,
        )
        commands, speeds, along, across, width = self._embedded.shape
        self.shifts = nn.ParameterList(
            embedded.new_zeros(*context, *label, width)
            for context in ((1, 1), (commands, 1), (1, speeds))
            for label in ((along, 1), (1, across))
        )

    def forward(self) -> Tensor:
        shifted = sum(self.shifts, self._embedded)
        return normalize(shifted, dim=-1).view(anchors.CONTEXTS, anchors.COUNT, -1)


class _Whole:
    """Runs the whole image tower for every batch."""

    def __init__(self, clip: ActionAlignment, scenes: Scenes) -> None:
        self._clip, self._scenes = clip, scenes

    def embed(self, batch: list[int]) -> Tensor:
        return self._clip.embed(self._clip.pixels([self._scenes.situations[i] for i in batch]))


class _Top(_Whole):
    """Runs the lower layers once for each scene."""

    def __init__(self, clip: ActionAlignment, scenes: Scenes, count: int) -> None:
        super().__init__(clip, scenes)
        self.top = TopLayers(
            getattr(clip.model.vision_model, "encoder", None), count, "clip.layers"
        )
        self._kept = self._lower([0])
        self.top.check(self.embed([0]), super().embed([0]), self._kept[0], len(scenes))
        for batch in in_passes(range(1, len(scenes)), "frozen layers"):
            self._kept += self._lower(list(batch))

    def _lower(self, batch: list[int]) -> list[Tensor]:
        return list(self.top.entering(lambda: _Whole.embed(self, batch)))

    def embed(self, batch: list[int]) -> Tensor:
        hidden = torch.stack([self._kept[index] for index in batch]).to(self._clip.device)
        patch = self._clip.model.config.vision_config.patch_size
        with self.top.resumed(hidden):  # the image is then ignored, so the least will do
            return self._clip.embed(hidden.new_zeros(1, 3, patch, patch))


def tune(clip: ActionAlignment, scenes: Scenes, recipe: Recipe, folder: Path) -> list[float]:
    """Tune the model, write the adapter and the anchors into `folder`, and return the losses."""
    tower = clip.model.vision_model
    if recipe.vision_layers:
        cut_vision_tower(clip.model, recipe.vision_layers)
    if recipe.layers is None:
        course, parts = _Whole(clip, scenes), [tower]
    else:
        course = _Top(clip, scenes, recipe.layers)
        pooling = (getattr(tower, "head", None), getattr(clip.model, "visual_projection", None))
        parts = [*course.top.layers, *filter(None, pooling)]
    table = _Anchors(torch.stack([clip.anchors(each) for each in range(anchors.CONTEXTS)]))
    contexts, labels = (
        torch.tensor(x, device=clip.device) for x in (scenes.contexts, scenes.anchors)
    )
    adapted = add_lora(clip.model, parts, recipe.rank)

    def loss_of(batch: list[int]) -> Tensor:
        logits = clip.logits(course.embed(batch), table()[contexts[batch]])
        return cross_entropy(logits, labels[batch])

    weights = [weight for weight in adapted.parameters() if weight.requires_grad]
    losses = fit(loss_of, [*weights, *table.parameters()], len(scenes), recipe)
    adapted.save_pretrained(str(folder), save_embedding_layers=False)
    write_tensor(folder / ANCHORS, table())
    return losses
