"""The numbers of the arm's tasks, and where its cameras are."""

import math
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator
from typing_extensions import override

from realward_hardware.robots import Robot, arm
from realward_sim.arm.terms import ArmState
from realward_sim.interfaces import Command, Component, IdleKeys, Settings
from realward_sim.interfaces.input_paths import InputPath
from realward_sim.interfaces.settings import Range
from realward_sim.terms import TermTables

Skill = Literal["lift", "push", "place"]
SKILLS: tuple[Skill, ...] = ("lift", "push", "place")
ENCODER_FILES = ("tokenizer.json", "model.onnx", "onnx/model.onnx")  # a robot needs them
Point = tuple[float, float, float]
Share = Annotated[float, Field(ge=0, lt=1)]
CameraName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]


def filled(sentence: str, colour: str, shape: str) -> str:
    """Return `sentence` with the target's colour and shape in it."""
    return sentence.replace("{colour}", colour).replace("{shape}", shape).strip()


def _usable(sentence: str) -> str:
    longest = filled(sentence, "yellow", "cylinder")
    if not longest:
        raise ValueError("it is empty")
    if unknown := re.search(r"\{.*?\}", longest):
        raise ValueError(f"it may hold {{colour}} and {{shape}}, but not {unknown[0]}")
    if (size := len(longest.encode())) > arm.INSTRUCTION_TEXT.size:
        raise ValueError(f"it has {size} bytes, over the limit of {arm.INSTRUCTION_TEXT.size}")
    return sentence


Sentence = Annotated[str, AfterValidator(_usable)]


class Camera(Settings):
    """A square camera. Points are in metres, in the frame of the body that it is mounted on."""

    mount: Literal["base", "gripper"]
    position: Point
    look_at: Point
    up: Point
    field_of_view: Annotated[float, Field(ge=5, le=150)]  # degrees across the square
    pixels: Annotated[int, Field(ge=16, le=512, multiple_of=4)]
    shift: NonNegativeFloat  # m: how far each episode moves it, on each axis
    tilt: Annotated[float, Field(ge=0, le=30)]  # degrees: likewise

    @model_validator(mode="after")
    def _has_a_direction(self) -> "Camera":
        sight = [to - at for to, at in zip(self.look_at, self.position, strict=True)]
        along = sum(a * b for a, b in zip(sight, self.up, strict=True))
        if abs(along) >= 0.999 * math.hypot(*sight) * math.hypot(*self.up):
            raise ValueError("look_at must differ from position, and not lie along `up` from it")
        return self


class ArmSettings(Component):
    """The SO-101 and its cameras."""

    cameras: dict[CameraName, Camera | None]  # null leaves one out

    @model_validator(mode="after")
    def _sees(self) -> "ArmSettings":
        if not self.mounted:
            raise ValueError("the arm needs at least one camera")
        return self

    @property
    def mounted(self) -> dict[str, Camera]:
        """The cameras that are not null."""
        return {name: camera for name, camera in self.cameras.items() if camera}

    def robot(self) -> Robot:
        """Return the real arm's channels."""
        return arm.so101({name: camera.pixels for name, camera in self.mounted.items()})


class Servos(Settings):
    """The ranges of the servos' parameters. One that is None stays as the model has it."""

    stiffness_gain: Range[PositiveFloat] | None
    damping_gain: Range[NonNegativeFloat] | None
    friction: Range[NonNegativeFloat] | None
    armature: Range[PositiveFloat] | None
    delay: Range[Annotated[float, Field(ge=0, le=0.5)]] | None


class Randomisation(Settings):
    """What each episode draws anew, besides its layout and its cameras."""

    friction: Range[PositiveFloat]  # of the objects on the table
    grip: Range[PositiveFloat]  # friction of the fingers
    gain: Share  # by which each servo's stiffness may differ
    start: Annotated[float, Field(ge=0, le=0.2)]  # rad around the home pose
    colour: Share  # added to or taken from each of an object's R, G and B
    light: Range[NonNegativeFloat]  # strength of the lamp
    ambient: Range[NonNegativeFloat]
    zoom: Share  # by which a field of view may differ
    servos: Servos
    jaw: Range[Annotated[float, Field(ge=arm.LOW[5], le=arm.HIGH[5])]] | None  # rad
    supply: Range[Annotated[float, Field(ge=3, le=14)]] | None  # V; None is the rated one


class Tabletop(TermTables):
    """All that an environment needs to know besides the arm."""

    state = ArmState

    rate_hz: Annotated[float, Field(ge=5, le=200)]
    episode_seconds: Annotated[float, Field(gt=0, le=600)]
    skills: Annotated[list[Skill], Field(min_length=1)]
    instructions: Literal["trained", "paraphrased"]
    name_another: bool  # the same layouts, with the next object named
    blind: bool  # black images
    encoder: Annotated[str, InputPath(patterns=ENCODER_FILES, max_kept_bytes=2**30)]
    randomise: Randomisation
    sentence: Sentence | None  # in place of `instructions`
    requests: list[str] | None  # None: its dataset's are unknown, so it tries any sentence

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if self.sentence:
            yield ["instructions"], "task.sentence takes their place"
        if command.verb != "train":
            yield ["requests"], "a policy keeps those that it was trained with"
        if command.verb == "demonstrate":
            yield ["encoder"], "a dataset holds its sentences as text"
        if command.verb != "train" and not command.value("fas"):
            yield ["reward"], "only training uses it"
        yield from super().idle_keys(command)

    @property
    def episode_steps(self) -> int:
        """The control steps in a whole episode."""
        return math.ceil(self.episode_seconds * self.rate_hz)
