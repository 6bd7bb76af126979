"""A vision-language model that is asked how to drive, in this process."""

from collections.abc import Sequence
from typing import Any

import torch

from realward_hardware.channels import Values
from realward_hardware.errors import InputError
from realward_hardware.inference.server import Model
from realward_hardware.vlm import replies
from realward_hardware.vlm.question import DEFAULT_SIZE, Situation, situation
from realward_hardware.vlm.serving import as_payload, require_usable, served
from realward_policies.vlm import DEFAULT_VLM, loading, tuned


class VisionLanguageModel:
    """Asks a VLM how to drive. `model` is a hub name, a folder or a tuned folder."""

    def __init__(
        self,
        model: str = DEFAULT_VLM,
        adapter: str | None = None,
        device: str | torch.device = "cpu",
        picture_size: int | None = None,
    ) -> None:
        record, folder = tuned.resolve("vlm", model, adapter, picture_size)
        self.device, self.template = loading.usable_device(device), record.prompt
        self.size = record.picture_size or DEFAULT_SIZE
        self.model, self.processor = loading.load(
            "AutoModelForImageTextToText", record.base, self.device
        )
        if not getattr(self.processor, "chat_template", None):
            raise InputError(f"{record.base} has no chat template. Choose an instruction model.")
        if folder is not None:
            if record.vision_layers:
                loading.cut_vision_tower(self.model, record.vision_layers)
                weight = loading.connector_of(self.model).weight
                weight.copy_(loading.read_tensor(folder / tuned.CONNECTOR, weight.shape))
            loading.merge_adapter(self.model, folder)
        loading.shrink_images(self.model, self.processor, self.size)

    def __call__(self, questions: Sequence[Values]) -> list[replies.Reply]:
        """Answer questions, each of which holds a car's channels."""
        return self.answer([situation(question, self.size) for question in questions])

    @torch.no_grad()
    def answer(self, situations: Sequence[Situation]) -> list[replies.Reply]:
        """Generate and parse a reply for each situation, greedily and with no constraint."""
        inputs = self.encode(situations)
        tokens = self.model.generate(**inputs, max_new_tokens=replies.MAX_TOKENS, do_sample=False)
        written = tokens[:, inputs["input_ids"].shape[1] :]
        texts = self.processor.batch_decode(written, skip_special_tokens=True)
        return [replies.parse(text) for text in texts]

    def encode(self, situations: Sequence[Situation], answers: Sequence[str] = ()) -> Any:
        """Prompts, padded on the left; or with `answers`, whole exchanges padded on the right."""
        chats = [
            [_turn("user", {"type": "image"}, _text(replies.prompt(seen, self.template)))]
            for seen in situations
        ]
        for chat, answer in zip(chats, answers, strict=False):
            chat.append(_turn("assistant", _text(answer)))
        texts = self.processor.apply_chat_template(chats, add_generation_prompt=not answers)
        self.processor.tokenizer.padding_side = "right" if answers else "left"
        inputs = self.processor(
            text=[text.rstrip("\n") for text in texts] if answers else texts,
            images=[[seen.image] for seen in situations],
            padding=True,
            add_special_tokens=False,  # the chat template has them
            return_tensors="pt",
        )
        return inputs.to(self.device, dtype=self.model.dtype)


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _turn(role: str, *content: dict[str, str]) -> dict[str, Any]:
    return {"role": role, "content": list(content)}


def load(must_drive: bool = False, **options: Any) -> Model:
    """The service's factory. It takes the arguments of `VisionLanguageModel`."""
    vlm = VisionLanguageModel(**options)
    if must_drive:
        require_usable(lambda seen: vlm.answer([seen])[0], vlm.size)
    return served(lambda seen: map(as_payload, vlm.answer(seen), seen), vlm.size)
