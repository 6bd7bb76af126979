"""Loads models with `transformers`: safetensors only, and never a model's own code."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from realward_hardware.errors import InputError, missing_extra
from realward_hardware.user_files import user_path


def usable_device(name: str | torch.device) -> torch.device:
    """The named device. Raises InputError if this machine has no such device."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    usable = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if str(name) not in usable:
        raise InputError(f"A model cannot run on {name} here. Choose from: {', '.join(usable)}.")
    return torch.device(name)


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32


@contextlib.contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        reason = ImportError(" ".join(str(error).split()).partition(". ")[0])
        raise missing_extra(f"Loading {what}", "vlm", reason) from None
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"Cannot load {what}: {' '.join(str(error).split())[:300]}") from None


def load(
    auto_class: str, name: str, device: torch.device, dtype: torch.dtype | None = None
) -> tuple[Any, Any]:
    """A frozen model and its processor, by hub name or from a folder."""
    path = user_path(name)
    # A mistyped runs/vlm must not fetch whatever the hub has under that name.
    is_local = path.is_absolute() or name.startswith(".") or path.exists()
    if not path.is_dir() and (is_local or (len(path.parts) > 1 and path.parent.is_dir())):
        raise InputError(f"The model {name} is taken for a path, but there is no such folder.")
    source = str(path) if path.is_dir() else name
    with _reading(f"the model {name}"):
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        model, found = getattr(transformers, auto_class).from_pretrained(
            source,
            dtype=dtype or fastest_dtype(device),
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        if missing := found["missing_keys"]:  # they would be left random
            raise ValueError(f"it lacks {len(missing)} weights, such as {min(missing)}.")
        processor = transformers.AutoProcessor.from_pretrained(source, trust_remote_code=False)
    return model.to(device).eval().requires_grad_(False), processor


def merge_adapter(model: Any, folder: Path) -> None:
    """Folds a LoRA adapter into the weights, so that it costs nothing to run."""
    with _reading(f"the adapter in {folder}"), warnings.catch_warnings():
        from peft import PeftModel

        warnings.filterwarnings("error", message=".*missing adapter keys")
        try:
            PeftModel.from_pretrained(model, str(folder)).merge_and_unload(safe_merge=True)
        except UserWarning:
            raise ValueError("it was made for another model.") from None


def add_lora(model: Any, parts: list[nn.Module], rank: int) -> Any:
    """Adapts, in place, each linear layer inside `parts`. The result can `save_pretrained`."""
    with _reading("LoRA"):
        from peft import LoraConfig, get_peft_model

    inside = {module for part in parts for module in part.modules() if type(module) is nn.Linear}
    names = [name for name, module in model.named_modules() if module in inside]
    return get_peft_model(model, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=names))


def cut_vision_tower(model: Any, layers: int) -> None:
    """Keep only the vision tower's first `layers`, which still know where things are."""
    encoder = getattr(getattr(model.base_model, "vision_model", None), "encoder", None)
    if encoder is None:
        raise InputError("This model's vision tower cannot be cut short. Set vision_layers=null.")
    if layers > len(encoder.layers):
        raise InputError(f"vision_layers={layers} is more than the tower's {len(encoder.layers)}.")
    encoder.layers = encoder.layers[:layers]


def connector_of(model: Any) -> nn.Linear:
    """The one linear map from a VLM's vision tower to its tokens."""
    parts = getattr(model.base_model, "connector", nn.Identity()).modules()
    found = [part for part in parts if isinstance(part, nn.Linear)]
    if len(found) != 1:
        raise InputError("This model's connector is not one linear map. Set vision_layers=null.")
    return found[0]


def read_tensor(path: Path, shape: tuple[int, ...]) -> Tensor:
    """Read the tensor that is named after its file, and check its shape and values."""
    with _reading(str(path)):
        tensor = load_file(path)[path.stem]
        if tensor.shape != shape or not tensor.isfinite().all():
            raise ValueError(f"it should hold finite numbers, of shape {tuple(shape)}.")
    return tensor


def write_tensor(path: Path, tensor: Tensor) -> None:
    """Write one tensor to a safetensors file, under the file's name."""
    save_file({path.stem: tensor.detach().cpu().contiguous()}, path)


def shrink_images(model: Any, processor: Any, size: int) -> bool:
    """Makes SmolVLM and its kin take one image of `size` px, which they would enlarge and split.

    Other processors keep their own rules, and for them this gives False.
    """
    images = processor.image_processor
    if not hasattr(images, "max_image_size") or not hasattr(model.config, "scale_factor"):
        return False
    vision = model.config.vision_config
    per_token = vision.patch_size * model.config.scale_factor
    if size % per_token or size > vision.image_size:
        raise InputError(
            f"This model takes images of a multiple of {per_token} px, up to "
            f"{vision.image_size}, and not of {size}."
        )
    images.do_image_splitting = False
    images.size, images.max_image_size = {"longest_edge": size}, {"longest_edge": size}
    processor.image_seq_len = (size // per_token) ** 2
    return True
