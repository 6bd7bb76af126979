"""`model=vla_smolvlm`: SmolVLM reads the instruction and the cameras, adapted with LoRA."""

import functools
from typing import Annotated, Any, Literal

import torch
from PIL import Image
from pydantic import Field
from torch import Tensor
from torch.nn.functional import interpolate, layer_norm
from torch.nn.utils.rnn import pad_sequence
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_hardware.robots.arm import INSTRUCTION_TEXT, text_of
from realward_policies.encoders.backbone import Backbone, VLASettings, cameras_of
from realward_policies.vlm import DEFAULT_VLM, loading
from realward_sim.interfaces import EnvSpec, Tensors
from realward_sim.interfaces.input_paths import InputPath

_SLOT = "INSTRUCTION"


class SmolVLMSettings(VLASettings):
    """`model=vla_smolvlm`: the base model, the size of its images, and its LoRA adapter."""

    fixed_by_weights = (*VLASettings.fixed_by_weights, "base", "pixels")

    base: Annotated[str, InputPath(max_kept_bytes=0)]
    pixels: Annotated[int, Field(ge=32, le=2048)]
    lora_layers: Annotated[int, Field(ge=1)] | None
    rank: Annotated[int, Field(ge=1, le=512)]
    precision: Literal["bfloat16", "float32"]
    rows_at_once: Annotated[int, Field(ge=1, le=4096)]

    @override
    def backbone(self, spec: EnvSpec) -> "SmolVLMBackbone":
        return SmolVLMBackbone(spec, self)


class SmolVLMBackbone(Backbone):
    """SmolVLM's last layer where a reply would begin, and averaged over each camera's tokens.

    The instruction comes first, so that those tokens have read it. The `state_dict` holds only
    the adapter: the base is loaded by name each time.
    """

    exportable = False
    mean: Tensor
    deviation: Tensor

    def __init__(self, spec: EnvSpec, settings: SmolVLMSettings) -> None:
        super().__init__()
        self.cameras, self.pixels = cameras_of(spec), settings.pixels
        self.channels, self.rows_at_once = (*self.cameras, INSTRUCTION_TEXT), settings.rows_at_once
        whole, processor = loading.load(
            "AutoModelForImageTextToText",
            settings.base,
            torch.device("cpu"),
            getattr(torch, settings.precision),
        )
        if not loading.shrink_images(whole, processor, settings.pixels):
            raise InputError(f"model.base={settings.base} is not of the family of {DEFAULT_VLM}.")
        self.vlm, self._prompts = whole.base_model, _Prompts(processor, len(self.cameras))
        layers = self.vlm.text_model.layers
        if (settings.lora_layers or 0) > len(layers):
            raise InputError(
                f"model.lora_layers={settings.lora_layers} is more than its {len(layers)}."
            )
        parts = (
            [self.vlm] if settings.lora_layers is None else list(layers[-settings.lora_layers :])
        )
        loading.add_lora(self.vlm, parts, settings.rank)
        self.size = (1 + len(self.cameras)) * whole.config.text_config.hidden_size

        images = processor.image_processor
        for name, values in (("mean", images.image_mean), ("deviation", images.image_std)):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None], persistent=False)
        self._frozen = [name for name, p in self.named_parameters() if not p.requires_grad]
        self.register_state_dict_post_hook(_leave_out_base)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_keep_base)  # type: ignore[no-untyped-call]

    @override
    def forward(self, channels: Tensors) -> Tensor:
        texts = channels[INSTRUCTION_TEXT.name].cpu().numpy()
        prompts = [self._prompts.tokens(text_of(text)) for text in texts]
        # The padding is on the right, where causal attention never looks.
        tokens = pad_sequence(prompts, batch_first=True).to(self.mean.device)
        images = torch.stack([self._resized(channels[c.name]) for c in self.cameras], dim=1)
        states = self.vlm(input_ids=tokens, pixel_values=images, use_cache=False)[0].float()
        last = states[torch.arange(len(prompts)), [len(prompt) - 1 for prompt in prompts]]
        seen = states[tokens == self.vlm.config.image_token_id]
        seen = seen.view(len(prompts), len(self.cameras), -1, last.shape[1]).mean(dim=2)
        return layer_norm(torch.cat([last[:, None], seen], dim=1), last.shape[1:]).flatten(1)

    def _resized(self, image: Tensor) -> Tensor:
        planes = image.permute(0, 3, 1, 2).float()
        resized = interpolate(planes, self.pixels, mode="bilinear", antialias=True)
        return ((resized - self.mean) / self.deviation).contiguous()


class _Prompts:
    def __init__(self, processor: Any, cameras: int) -> None:
        content = [{"type": "text", "text": _SLOT}, *[{"type": "image"}] * cameras]
        chat = [{"role": "user", "content": content}]
        before, after = processor.apply_chat_template(chat, add_generation_prompt=True).split(_SLOT)
        self._encode = functools.partial(processor.tokenizer.encode, add_special_tokens=False)
        self._before = self._encode(before.rstrip())
        blanks = [[Image.new("RGB", (64, 64))] * cameras]
        self._after = processor(text=after, images=blanks, add_special_tokens=False).input_ids[0]

    def tokens(self, instruction: str) -> Tensor:
        """An instruction that spells a special token, such as <image>, stays plain words."""
        words = self._encode(f" {instruction}", split_special_tokens=True)
        return torch.tensor([*self._before, *words, *self._after])


def _leave_out_base(
    module: SmolVLMBackbone, state: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    for name in module._frozen:
        del state[prefix + name]


def _keep_base(module: SmolVLMBackbone, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    state.update({prefix + name: module.get_parameter(name) for name in module._frozen})
