"""The batched environment that every learner trains on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from typing_extensions import override

from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_hardware.manifest import EncoderRecord
from realward_hardware.robots import Robot
from realward_sim.interfaces.controls import Hook

if TYPE_CHECKING:
    import torch

    from realward_sim.interfaces.scene import Scene

Tensors = Mapping[str, "torch.Tensor"]
"""Values by channel name. The first axis has one row per controlled agent ("world")."""

StateTree = dict[str, Any]
"""Nested dicts and lists of tensors and JSON values: what a checkpoint can hold."""


@dataclass(frozen=True)
class Mirror:
    """A left-right reflection of a vector: mirrored[i] = sign[i] * original[index[i]]."""

    index: tuple[int, ...]
    sign: tuple[float, ...]

    @classmethod
    def of_signs(cls, *signs: float) -> Mirror:
        """Make the reflection that only changes signs."""
        return cls(tuple(range(len(signs))), tuple(map(float, signs)))

    @classmethod
    def joined(cls, parts: Iterable[Mirror]) -> Mirror:
        """Make the reflection of several vectors laid end to end."""
        index: list[int] = []
        sign: list[float] = []
        for part in parts:
            index += [len(sign) + i for i in part.index]
            sign += part.sign
        return cls(tuple(index), tuple(sign))


@dataclass(frozen=True)
class EnvSpec:
    """An environment's channels. Observations beyond the robot's inputs are simulator-only."""

    robot: Robot | None
    rate_hz: float
    observations: tuple[Channel, ...]
    actions: tuple[Channel, ...]
    # By channel, flattened; empty unless the task is the same in a mirror.
    mirrors: Mapping[str, Mirror] = field(default_factory=dict)
    encoder: EncoderRecord | None = None  # what embeds the channel `instruction`
    # For a task of Isaac Lab: what its opaque observation and action are made of, as JSON.
    terms: Mapping[str, Any] | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the spec as a checkpoint stores it."""
        return {
            "robot": self.robot and self.robot.to_json(),
            "rate_hz": self.rate_hz,
            "observations": [channel.to_json() for channel in self.observations],
            "actions": [channel.to_json() for channel in self.actions],
            "mirrors": {name: [m.index, m.sign] for name, m in self.mirrors.items()},
            **({"encoder": asdict(self.encoder)} if self.encoder else {}),
            **({"terms": self.terms} if self.terms else {}),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> EnvSpec:
        """Read what `to_json` gave."""
        return cls(
            robot=Robot.from_json(data["robot"]) if data["robot"] else None,
            rate_hz=data["rate_hz"],
            observations=tuple(map(Channel.from_json, data["observations"])),
            actions=tuple(map(Channel.from_json, data["actions"])),
            mirrors={name: Mirror(tuple(i), tuple(s)) for name, (i, s) in data["mirrors"].items()},
            encoder=EncoderRecord(**data["encoder"]) if "encoder" in data else None,
            terms=data.get("terms"),
        )


@dataclass(frozen=True)
class Step:
    """The result of one step. Its tensors may be reused by the next: copy what you keep.

    Every value is finite, and at most one of the three flags is set for a world. A flagged world
    has already been reset: `observation` starts its next episode, while the rest is of the old one.
    """

    observation: Tensors
    reward: torch.Tensor  # (worlds,): reward_terms @ Env.reward_weights
    reward_terms: torch.Tensor  # (worlds, terms), unweighted
    terminated: torch.Tensor  # (worlds,) bool: failed or finished; no reward can follow
    truncated: torch.Tensor  # (worlds,) bool: cut short by the time limit
    invalid: torch.Tensor  # (worlds,) bool: went NaN; learn nothing from this step
    # What this step led to before any reset, for every world. None if the engine cannot tell.
    final_observation: Tensors | None
    metrics: Tensors = field(default_factory=dict)  # each (worlds,); training logs their means
    constraints: torch.Tensor | None = None  # (worlds, constraints): positive where violated


class Tape(ABC):
    """Steps an environment, and then carries gradients back through those steps, the last first.

    Its tensors keep their places in memory, so that compiled code can be bound to them.
    """

    commands: Tensors  # the caller writes them before `step`
    result: Step  # of the last `step`; before any, only its observation is set
    # The caller writes these before `step_back`. Channels that no command moves are left out.
    observation_gradients: Tensors  # by what the step led to
    reward_gradients: torch.Tensor  # (steps, worlds): the weight of each reward in the objective
    command_gradients: Tensors  # what `step_back` gives

    @abstractmethod
    def step(self, index: int) -> None:
        """Take a step as `Env.step` does, and keep it as the one of this index."""

    @abstractmethod
    def step_back(self, index: int) -> None:
        """Find the gradient by that step's commands. None crosses a reset, or the tape's end."""


class Env(ABC):
    """Many worlds stepped together. It emits raw channels and takes actuator commands."""

    spec: EnvSpec
    num_envs: int
    device: torch.device
    reward_names: tuple[str, ...]
    reward_weights: torch.Tensor  # (terms,); a curriculum changes it in place
    # Capabilities that an outside engine may lack.
    has_final_observation: bool = True
    can_save_state: bool = True
    has_constraints: bool = False  # whether steps carry `constraints`
    invalid_means_nan: bool = True  # else the engine was away, and sets its own limit on that

    @abstractmethod
    def reset(self) -> Tensors:
        """Start a new episode in every world."""

    @abstractmethod
    def step(self, commands: Tensors) -> Step:
        """Hold the commands for 1 / rate_hz seconds, then reset the worlds that finished."""

    @abstractmethod
    def state_dict(self) -> StateTree:
        """Return all that later steps depend on, random streams included."""

    @abstractmethod
    def load_state_dict(self, state: StateTree) -> None:
        """Continue exactly from `state`.

        Raises `saved_state.StateError`, with nothing loaded, if an index in it is out of range.
        """

    def share_run(self, shards: int, env_steps: int) -> None:  # noqa: B027
        """For schedules in environment steps: this is one of `shards`, with `env_steps` done."""

    def tape(self, steps: int, channels: Iterable[str]) -> Tape:
        """Return a recorder of `steps` steps, for gradients by the commands and these `channels`.

        An environment has one if its task's settings report no `gradient_obstacle`.
        """
        raise InputError("This task cannot be differentiated. Use algo=ppo.")

    def check(self) -> None:  # noqa: B027
        """Raise any error that a step put off so as not to wait for a GPU."""

    def capture_obstacle(self) -> str | None:
        """Return why `step` cannot be recorded and replayed by `graphs`, or None if it can."""
        return "this simulator's step needs the host"

    def generators(self) -> list[torch.Generator]:
        """Return torch's generators that `step` draws from, which a CUDA graph must be told of."""
        return []

    def last_invalid_world(self) -> dict[str, Any]:
        """Return the state and command that last led to NaN, as JSON, if the engine keeps them."""
        return {}

    def scene(self, world: int = 0) -> Scene | None:
        """Return what one world looks like, or None. Only a new episode may change it."""
        return None

    def snapshot(self) -> Tensors:
        """Return what `Scene.pose` needs of every world now. The next step may overwrite it."""
        return {}

    def controls(self, world: int) -> list[Hook]:
        """Return what the viewer's user may change in this world. Call it after `reset`."""
        return []


class UnsavableEnv(Env):
    """An `Env` whose engine's state cannot be saved. Resuming starts new episodes."""

    can_save_state = False

    @override
    def state_dict(self) -> StateTree:
        raise InputError(f"The state of a {type(self).__name__} cannot be saved.")

    @override
    def load_state_dict(self, state: StateTree) -> None:
        raise InputError(f"The state of a {type(self).__name__} cannot be restored.")
