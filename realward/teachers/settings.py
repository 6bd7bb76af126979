"""What can be set for each kind of teacher. The values are explained in `configs/teacher/`."""

import os
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field, JsonValue, NonNegativeFloat, PositiveFloat
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_hardware.inference import Limits, model_command
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Component, Settings
from realward_sim.interfaces.input_paths import InputPath

Count = Annotated[int, Field(ge=1, le=65_536)]


def _from_anywhere(name: str) -> str:
    """A folder is stored as an absolute path, so that its run resumes from anywhere."""
    path = user_path(name)
    return str(path.absolute()) if os.path.isdir(path) else name  # noqa: PTH112, never raises


def _base_files(folder: Path) -> dict[str, Path]:
    """A tuned teacher also depends on its base model, where that is a folder."""
    from realward_policies.vlm import tuned

    if not (folder / tuned.RECORD).is_file():
        return {}
    base = user_path(tuned.read_record(folder / tuned.RECORD).base)
    return {f"base/{file.name}": file for file in sorted(base.glob("[!.]*")) if file.is_file()}


NameOrFolder = Annotated[str, Field(min_length=1), AfterValidator(_from_anywhere)]
LOCAL_MODEL = InputPath(max_kept_bytes=0, also=_base_files)


class Service(Settings):
    """How a model's processes are run, and its requests batched. Times are in seconds."""

    batch_size: Count
    batch_timeout: NonNegativeFloat
    queue_size: Count
    deadline: PositiveFloat
    threads: Annotated[int, Field(ge=1, le=1024)]
    niceness: Annotated[int, Field(ge=0, le=19)]
    workers: Annotated[int, Field(ge=1, le=64)]

    def limits(self) -> Limits:
        """These settings, as the inference service takes them."""
        return Limits(**self.model_dump())


class Clip(Settings):
    """The CLIP-style model that scores a learner's actions for a bonus reward."""

    model: Annotated[NameOrFolder | None, LOCAL_MODEL]
    device: str
    picture_size: int | None
    service: Service

    def command(self) -> list[str]:
        """The command line that starts the model's process."""
        options = self.model_dump(exclude={"service"})
        return model_command("realward_policies.vlm.clip:load", options)


class TeacherSettings(Component):
    """The kind `none`: no model suggests actions, though a CLIP model may still score them."""

    clip: Clip


class ServedSettings(TeacherSettings):
    """A teacher in a process of its own, which calls the "module:function" `factory` to load it."""

    factory: ClassVar[str]
    packer: ClassVar[str | None] = None  # "module:function" that makes one row of each scene

    latency: Annotated[float, Field(ge=0, le=3600)]
    service: Service

    def options(self, robot: Component) -> dict[str, Any]:
        """The arguments for `factory`: by default, the fields that a subclass adds."""
        return self.model_dump(exclude=set(ServedSettings.model_fields))

    def command(self, robot: Component) -> list[str]:
        """The command line that starts the model's process."""
        if self.latency >= self.service.deadline:
            raise InputError(
                f"With teacher.latency={self.latency:g}, no batch could be answered within "
                f"teacher.service.deadline={self.service.deadline:g}. Raise that."
            )
        return model_command(self.factory, self.options(robot), self.latency)


class VLMSettings(ServedSettings):
    """A vision-language model that runs on this machine."""

    factory: ClassVar[str] = "realward_policies.vlm.vlm:load"

    model: Annotated[NameOrFolder, LOCAL_MODEL]
    adapter: Annotated[NameOrFolder | None, LOCAL_MODEL]
    device: str
    picture_size: int | None

    @override
    def options(self, robot: Component) -> dict[str, Any]:
        return super().options(robot) | {"must_drive": True}


class RemoteSettings(ServedSettings):
    """A vision-language model behind an OpenAI-compatible endpoint."""

    factory: ClassVar[str] = "realward_hardware.vlm.remote:load"

    url: str | None
    model: str | None
    key_variable: str
    timeout: PositiveFloat
    attempts: Annotated[int, Field(ge=1, le=100)]
    image_format: str
    picture_size: int | None
    prompt: str | None
    max_tokens: Annotated[int, Field(ge=1, le=200_000)] | None
    request: dict[str, JsonValue]

    def options(self, robot: Component) -> dict[str, Any]:
        """The arguments for `factory`. An API key in a setting is refused before it is stored."""
        from realward_hardware.inference.chat import ChatClient

        if not (self.url and self.model):
            raise InputError(
                "teacher=remote needs teacher.url, such as http://127.0.0.1:8000/v1, and "
                "teacher.model, the name under which that serves the model."
            )
        if not (self.key_variable.isidentifier() and self.key_variable.isupper()):
            raise InputError(
                "teacher.key_variable is not the key, but the name of the environment variable "
                "that holds it, in capitals."
            )
        ChatClient(
            self.url,
            self.model,
            self.key_variable,
            image_format=self.image_format,
            request=self.request,
        )
        return super().options(robot)
