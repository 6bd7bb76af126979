"""What `realward tune` takes. The values are explained in `configs/tune.yaml`."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, SerializeAsAny
from typing_extensions import override

from realward.experiment.settings import Seed, Threads
from realward_policies.vlm.tuned import Kind, PictureSize
from realward_sim.interfaces import Command, Component, IdleKeys, Settings, TaskSettings

MAX_SCENES = 200_000


class ActionNoise(Settings):
    """The drift added to the expert's commands, in m/s² and rad, and its time constant."""

    acceleration: NonNegativeFloat
    steering_angle: NonNegativeFloat
    seconds: PositiveFloat


class Recipe(Settings):
    """Which layers of a model are tuned, with what LoRA rank, and for how long."""

    vision_layers: Annotated[int, Field(ge=1)] | None
    layers: Annotated[int, Field(ge=1)] | None
    rank: Annotated[int, Field(ge=1, le=512)]
    epochs: Annotated[int, Field(ge=1, le=1000)]
    batch_size: Annotated[int, Field(ge=1, le=4096)]
    learning_rate: Annotated[float, Field(gt=0, le=1)]


class TuneSettings(Settings):
    """The keys of `tune`."""

    kind: Kind
    base: str | None
    out: str | None
    seed: Seed
    device: str
    threads: Threads
    picture_size: PictureSize
    prompt: Annotated[str, Field(min_length=1, max_length=10_000)]
    scenes: Annotated[int, Field(ge=4, le=MAX_SCENES)]
    held_out_scenes: Annotated[int, Field(ge=2, le=MAX_SCENES)]
    untuned_scenes: Annotated[int, Field(ge=0, le=MAX_SCENES)]
    drive_seconds: Annotated[float, Field(ge=1, le=3600)]
    action_noise: ActionNoise
    vlm: Recipe
    clip: Recipe
    task: SerializeAsAny[TaskSettings]
    robot: SerializeAsAny[Component]

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        yield ["clip"] if self.kind == "vlm" else ["vlm", "prompt"], f"this is kind={self.kind}"
        yield ["task.rules", "task.recordings"], "tuning scores no route"
