"""Teaches a VLM the expert's replies, with LoRA."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from realward.families.car.tuning import connector
from realward.families.car.tuning.fitting import TopLayers, fit, in_passes
from realward.families.car.tuning.scenes import Scenes
from realward.families.car.tuning.settings import Recipe
from realward_hardware.vlm.replies import format_action
from realward_policies.vlm.loading import add_lora, cut_vision_tower, write_tensor
from realward_policies.vlm.tuned import CONNECTOR
from realward_policies.vlm.vlm import VisionLanguageModel

CONNECTOR_SHARE = 0.6  # of the scenes, if it is refitted
IGNORED = -100  # a position whose next token is not part of the reply


class _Whole:
    """Runs the whole model for every batch."""

    def __init__(self, vlm: VisionLanguageModel, scenes: Scenes) -> None:
        self._vlm, self._scenes = vlm, scenes

    def predictions(self, batch: list[int]) -> tuple[Tensor, Tensor]:
        """Logits for every token of the replies, and those tokens."""
        inputs, targets = self._exchanges(batch)
        first = int((targets != IGNORED).any(dim=0).int().argmax())
        targets = targets[:, first:]
        output = self._vlm.model(**inputs, use_cache=False, logits_to_keep=targets.shape[1])
        return output.logits[targets != IGNORED].float(), targets[targets != IGNORED]

    def _exchanges(self, batch: list[int]) -> tuple[dict[str, Tensor], Tensor]:
        seen = [self._scenes.situations[index] for index in batch]
        inputs = self._vlm.encode(
            seen, [format_action(self._scenes.actions[index]) for index in batch]
        )
        prompt_lengths = self._vlm.encode(seen)["attention_mask"].sum(dim=1, keepdim=True)
        tokens = inputs["input_ids"]
        in_prompt = torch.arange(tokens.shape[1], device=tokens.device) < prompt_lengths
        replies = tokens.masked_fill(in_prompt | (inputs["attention_mask"] == 0), IGNORED)
        return inputs, replies.roll(-1, dims=1)


class _Top(_Whole):
    """Runs the vision tower and the lower layers once for each scene."""

    def __init__(self, vlm: VisionLanguageModel, scenes: Scenes, count: int) -> None:
        super().__init__(vlm, scenes)
        self._decoder = vlm.model.get_decoder()
        self.top = TopLayers(self._decoder, count, "vlm.layers")
        self._kept = self._lower([0])
        with torch.no_grad():
            resumed, whole = self.predictions([0])[0], super().predictions([0])[0]
        self.top.check(resumed, whole, self._kept[0][0], len(scenes))
        for batch in in_passes(range(1, len(scenes)), "frozen layers"):
            self._kept += self._lower(list(batch))

    def _lower(self, batch: list[int]) -> list[tuple[Tensor, Tensor]]:
        inputs, targets = self._exchanges(batch)
        hidden = self.top.entering(lambda: self._vlm.model(**inputs, use_cache=False))
        ends = (inputs["attention_mask"].sum(dim=1) - 1).tolist()  # nothing follows the last token
        return [(h[:end], t[:end]) for h, t, end in zip(hidden, targets, ends, strict=True)]

    def predictions(self, batch: list[int]) -> tuple[Tensor, Tensor]:
        # The padding is on the right, where causal attention never looks.
        hidden = pad_sequence([self._kept[i][0] for i in batch], True).to(self._vlm.device)
        targets = pad_sequence([self._kept[i][1] for i in batch], True, IGNORED)
        with self.top.resumed(hidden):
            last = self._decoder(inputs_embeds=hidden, use_cache=False).last_hidden_state
        logits = self._vlm.model.get_output_embeddings()(last[targets != IGNORED])
        return logits.float(), targets[targets != IGNORED]


def tune(vlm: VisionLanguageModel, scenes: Scenes, recipe: Recipe, folder: Path) -> list[float]:
    """Tune the model, write the adapter into `folder`, and return the losses."""
    if recipe.vision_layers:
        cut_vision_tower(vlm.model, recipe.vision_layers)
        # On its own scenes the regression is never wrong, and the language model would believe it.
        count = min(int(CONNECTOR_SHARE * len(scenes)), connector.MAX_SCENES)
        write_tensor(folder / CONNECTOR, connector.refit(vlm, scenes[:count]))
        scenes = scenes[count:]
    if recipe.layers is None:
        course, parts = _Whole(vlm, scenes), [vlm.model.base_model]
    else:
        course = _Top(vlm, scenes, recipe.layers)
        parts = list(course.top.layers)
    adapted = add_lora(vlm.model, parts, recipe.rank)
    weights = [weight for weight in adapted.parameters() if weight.requires_grad]
    losses = fit(
        lambda batch: cross_entropy(*course.predictions(batch)), weights, len(scenes), recipe
    )
    adapted.save_pretrained(str(folder), save_embedding_layers=False)
    return losses
