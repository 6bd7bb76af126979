"""A CLIP-style model that says how well each action's text anchor fits a driving scene."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from realward_hardware.channels import Array, Values
from realward_hardware.errors import InputError
from realward_hardware.inference.server import Model
from realward_hardware.vlm import anchors
from realward_hardware.vlm.question import Situation, situation
from realward_hardware.vlm.serving import served
from realward_policies.vlm import DEFAULT_CLIP, loading, tuned


class ActionAlignment:
    """Scores action anchors against scenes. `model` is a hub name, a folder or a tuned folder."""

    def __init__(
        self,
        model: str = DEFAULT_CLIP,
        device: str | torch.device = "cpu",
        picture_size: int | None = None,
    ) -> None:
        record, folder = tuned.resolve("clip", model, None, picture_size)
        self.device = loading.usable_device(device)
        self.model, self.processor = loading.load("AutoModel", record.base, self.device)
        if not all(hasattr(self.model, part) for part in ("logit_scale", "get_image_features")):
            raise InputError(f"{record.base} is not a CLIP-style model, such as {DEFAULT_CLIP}.")
        vision = self.model.config.vision_config
        self.size = record.picture_size or vision.image_size
        if self.size % vision.patch_size:
            raise InputError(
                f"This model takes images of a multiple of {vision.patch_size} px, and not of "
                f"{self.size}."
            )
        self._anchors: dict[int, Tensor] = {}
        if folder is not None:
            if record.vision_layers:
                loading.cut_vision_tower(self.model, record.vision_layers)
            loading.merge_adapter(self.model, folder)
            width = getattr(self.model.config, "projection_dim", vision.hidden_size)
            shape = (anchors.CONTEXTS, anchors.COUNT, width)
            table = loading.read_tensor(folder / tuned.ANCHORS, shape)
            self._anchors = dict(enumerate(table.to(self.device, torch.float32)))
            del self.model.text_model  # half of the memory

    def __call__(self, questions: Sequence[Values]) -> list[Array]:
        """Answer questions, each of which holds a car's channels."""
        return self.answer([situation(question, self.size) for question in questions])

    @torch.no_grad()
    def answer(self, situations: Sequence[Situation]) -> list[Array]:
        """For each situation, the probabilities of the anchors of its command and speed bin."""
        texts = [self.anchors(anchors.context(seen.command, seen.speed)) for seen in situations]
        logits = self.logits(self.embed(self.pixels(situations)), torch.stack(texts))
        return list(logits.softmax(dim=1).cpu().numpy())

    def pixels(self, situations: Sequence[Situation]) -> Tensor:
        """The situations' images as the model takes them."""
        images = self.processor.image_processor(
            [np.asarray(seen.image) for seen in situations],
            do_resize=False,
            do_center_crop=False,
            return_tensors="pt",
        )
        return images["pixel_values"].to(self.device, self.model.dtype)

    def embed(self, pixels: Tensor) -> Tensor:
        """The unit embedding of each image."""
        return _unit(self.model.get_image_features(pixels, interpolate_pos_encoding=True))

    def logits(self, images: Tensor, texts: Tensor) -> Tensor:
        """How well (scenes, width) images fit (scenes, anchors, width) texts, all unit vectors."""
        return self.model.logit_scale.float().exp() * (texts @ images[..., None])[..., 0]

    @torch.no_grad()
    def anchors(self, context: int) -> Tensor:
        """A context's text embeddings, made when first needed: all would take a CPU a minute."""
        if context not in self._anchors:
            # SigLIP was trained on texts padded to the full length, and reads the last position.
            length = self.model.config.text_config.max_position_embeddings
            tokens = self.processor.tokenizer(
                anchors.texts(context), padding="max_length", max_length=length, return_tensors="pt"
            )
            self._anchors[context] = _unit(self.model.get_text_features(**tokens.to(self.device)))
        return self._anchors[context]


def _unit(features: Any) -> Tensor:
    pooled = getattr(features, "pooler_output", features)  # a bare tensor before transformers 5
    return normalize(pooled.float(), dim=-1)


def load(**options: Any) -> Model:
    """The service's factory. It takes the arguments of `ActionAlignment`."""
    clip = ActionAlignment(**options)
    return served(lambda seen: [{"probabilities": each} for each in clip.answer(seen)], clip.size)
