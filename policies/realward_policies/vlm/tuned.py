"""The folder that `realward tune` writes: a LoRA adapter, and a record of what it was tuned for."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, ValidationError

from realward_hardware.errors import InputError
from realward_hardware.user_files import decode, user_path
from realward_hardware.vlm import birds_eye
from realward_hardware.vlm.question import IMAGE_SIZES, check_size
from realward_sim.interfaces import Settings

RECORD, ADAPTER = "teacher.json", "adapter_model.safetensors"
ANCHORS, CONNECTOR = "anchors.safetensors", "connector.safetensors"
MAX_RECORD_BYTES = 100_000

Kind = Literal["vlm", "clip"]
PictureSize = Annotated[int, Field(ge=IMAGE_SIZES[0], le=IMAGE_SIZES[-1])]


class Record(Settings):
    """The contents of `teacher.json`: what a model was tuned from, and for."""

    kind: Kind
    base: str  # a hub name or a folder
    picture_size: PictureSize | None = None  # None: the model's own
    picture_version: int = birds_eye.VERSION
    prompt: str | None = None
    vision_layers: PositiveInt | None = None  # how many the tower keeps; a VLM then has a CONNECTOR


def resolve(
    kind: Kind, model: str, adapter: str | None = None, picture_size: int | None = None
) -> tuple[Record, Path | None]:
    """What to load, and its adapter's folder. A tuned folder may be `model` or `adapter`."""
    check_size(picture_size)
    is_tuned = any((user_path(model) / name).is_file() for name in (RECORD, ADAPTER))
    if is_tuned and adapter is not None:
        raise InputError(f"{model} is tuned already, so it cannot take the adapter {adapter}.")
    asked = Record(kind=kind, base=model, picture_size=picture_size)
    if not is_tuned and adapter is None:
        return asked, None
    folder = user_path(adapter or model)
    # Without this check, peft would turn to a pickled adapter, or to the hub.
    for name in (ADAPTER, "adapter_config.json", *([RECORD] if is_tuned else [])):
        if not (folder / name).is_file():
            raise InputError(f"{folder} is not a whole tuned model or adapter: it has no {name}.")
    if not (folder / RECORD).is_file():
        return asked, folder
    record = read_record(folder / RECORD)
    if record.kind != kind:
        raise InputError(f"{folder} holds a tuned {record.kind}, but a {kind} is needed here.")
    if picture_size not in (None, record.picture_size):
        raise InputError(
            f"{folder} was tuned on pictures of {record.picture_size} px, not {picture_size}."
        )
    return record if is_tuned else record.model_copy(update={"base": model}), folder


def read_record(path: Path) -> Record:
    """Read and check a tuned folder's `teacher.json`."""
    if path.stat().st_size > MAX_RECORD_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_RECORD_BYTES:,} bytes.")
    try:
        record = Record.model_validate(json.loads(decode(path.read_bytes())))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from None
    if record.picture_version != birds_eye.VERSION:
        raise InputError(
            f"{path.parent} was tuned on version {record.picture_version} of the picture, and this "
            f"release draws version {birds_eye.VERSION}. Tune it again."
        )
    return record
