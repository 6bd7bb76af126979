"""A whole task from a few lines of torch: the dynamics are one class, and the rest are terms."""

import functools
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from typing_extensions import override

from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_hardware.robots import Robot
from realward_sim.interfaces import (
    Component,
    Controller,
    EnvSpec,
    Evaluation,
    Scene,
    SceneLog,
    SimSettings,
    StateTree,
    TaskSettings,
    Tensors,
    estimates,
    marks,
)
from realward_sim.interfaces.controls import Hook, Push, Slider
from realward_sim.interfaces.scene import find_scene
from realward_sim.returns import IdleController, first_episode_steps, first_episodes, return_metrics
from realward_sim.terms.controls import declared_hooks
from realward_sim.terms.env import Advanced, TermEnv
from realward_sim.terms.state import State, where
from realward_sim.terms.tables import Table, TermTables

MIN_SURVIVAL = 0.8


class Simulation(State):
    """The state of a task that is simulated in torch, with its dynamics.

    `task` and `robot` are the settings. A channel is the attribute or property of its name,
    unless a command or sensor term gives it. Each of `controls`, for the viewer, is named after a
    command term or a tensor from `start`.
    """

    task: Any
    robot: Any
    controls: ClassVar[tuple[Slider | Push, ...]] = ()

    def start(self) -> Mapping[str, Tensor]:
        """Draw a new episode for every world: all the tensors that last from step to step.

        Each has one row for each world, and becomes an attribute.
        """
        raise NotImplementedError

    def advance(self, commands: Tensors) -> None:
        """Update those attributes for one control period of `dt` seconds under `commands`."""
        raise NotImplementedError

    def scene(self) -> Scene | None:
        """Return what a world looks like: by default, the robot's own `scene()`, if it has one.

        Its `pose` gets a world's row of each of the tensors from `start`, and of each command.
        """
        return find_scene(self.robot)


class SimulationSettings(TaskSettings, TermTables):
    """The settings of a task whose `state` is a `Simulation`. Its tables are empty by default."""

    state: ClassVar[type[Simulation]]
    simulator_only: ClassVar[tuple[Channel, ...]] = ()  # channels that only a critic may read

    rate_hz: Annotated[float, Field(gt=0, le=10_000)]
    episode_seconds: Annotated[float, Field(gt=0, le=100_000)]
    terminations: Table = Table()
    events: Table = Table()
    commands: Table = Table()
    curriculum: Table = Table()
    sensors: Table = Table()

    @abstractmethod
    def describe(self, robot: Any) -> Robot:
        """Return the real machine's channels. Raises InputError for a robot that does not suit."""

    def shortfalls(self, metrics: Mapping[str, float]) -> list[str]:
        """Return the reasons why a policy with these scores does not do the task."""
        falls = marks.at_least(metrics, "survival_rate", MIN_SURVIVAL)
        return falls + marks.above_idle(metrics, "mean_return")

    @override
    def build(self, robot: Component, sim: SimSettings, device: torch.device) -> "SimulationTask":
        if sim.kind != "auto":
            raise InputError(f"The {self.kind} task has its own simulator. Use sim=auto.")
        described = self.describe(robot)
        observations = described.inputs + self.simulator_only
        spec = self.extend(EnvSpec(described, self.rate_hz, observations, described.outputs))
        return SimulationTask(self, robot, spec, device)


@dataclass(frozen=True)
class SimulationTask:
    """A `Task` that scores a policy by its return, beside an idle robot's, and by its survival."""

    settings: SimulationSettings
    robot: Component
    spec: EnvSpec
    device: torch.device

    def make_env(self, num_envs: int, seed: int) -> "SimulationEnv":
        """Make worlds to train in."""
        return SimulationEnv(self, num_envs, seed, training=True)

    def make_scoring_env(self, num_envs: int, seed: int) -> "SimulationEnv":
        """Make worlds with whole episodes and no curriculum."""
        return SimulationEnv(self, num_envs, seed, training=False)

    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        """Score the first episode of each of `episodes` worlds."""
        env, idle_env = (self.make_scoring_env(episodes, seed) for _ in range(2))
        totals, log = np.zeros((4, episodes)), SceneLog(env)
        for step, running in first_episode_steps(env, controller, log):
            rows = step.reward, running, env.state.failed | step.invalid, env.state.succeeded
            totals += (torch.stack([row.float() for row in rows]) * running).cpu().numpy()
        returns, lengths, failures, successes = totals
        idle_returns, _ = first_episodes(idle_env, IdleController(idle_env))
        metrics = return_metrics(returns, lengths, idle_returns)
        metrics |= {"survival_rate": estimates.rate(failures == 0), "episodes": episodes}
        if any(e.term.outcome == "success" for e in self.settings.entries("terminations")):
            metrics["success_rate"] = estimates.rate(successes)
        return Evaluation(
            metrics, clips=log.clips(returns), shortfalls=self.settings.shortfalls(metrics)
        )


class SimulationEnv(TermEnv[Simulation]):
    """Steps a `Simulation`. Training has a curriculum, and first episodes of random lengths."""

    def __init__(self, task: SimulationTask, num_envs: int, seed: int, training: bool) -> None:
        settings = task.settings if training else task.settings.without("curriculum")
        state = settings.state(num_envs, settings.rate_hz, seed, task.device)
        state.task, state.robot = settings, task.robot
        steps = max(round(settings.episode_seconds * settings.rate_hz), 1)
        super().__init__(settings, state, task.spec, episode_steps=steps, stagger=training)
        self._shapes: dict[str, torch.Size] = {}
        self._incidents: dict[str, Tensor] = {}  # each world's last step that went NaN

    @override
    def _restart(self, worlds: Tensor) -> None:
        state, fresh = self.state, self.state.start()
        if not state.writable:
            for name, value in fresh.items():
                if hasattr(state, name) or value.shape[:1] != (self.num_envs,):
                    raise InputError(
                        f"{type(state).__name__}.start gave {name!r}. Each tensor needs one row "
                        "for each world, and a name that the state does not have already."
                    )
                setattr(state, name, value)
            state.writable, self._shapes = tuple(fresh), {k: v.shape for k, v in fresh.items()}
        self._assign({k: where(worlds, fresh[k], old) for k, old in self._tensors().items()})

    @override
    def _advance(self, commands: Tensors) -> Advanced:
        given = {channel.name: commands[channel.name] for channel in self.spec.actions}
        before = self._save()["worlds"] | given
        self.state.advance(given)
        after = self._save()["worlds"]  # copies, since `advance` may leave two names on one tensor
        for name, value in after.items():
            self._require_shape(name, value, self._shapes[name])
        self._assign(after)
        self.state.refresh()
        rows = [v.reshape(self.num_envs, -1).float() for v in (*after.values(), *given.values())]
        invalid = ~torch.cat(rows, dim=1).isfinite().all(dim=1)
        before["went_nan"] = invalid
        self._incidents = {
            k: where(invalid, value, self._incidents.get(k, value)) for k, value in before.items()
        }
        return Advanced(invalid)

    @override
    def _observe(self) -> Tensors:
        state, channels = self.state, {}
        from_terms = {*state.commands, *(entry.name for entry in self.terms.tables["sensors"])}
        for channel in self.spec.observations:
            value: Any = getattr(state, channel.name, None)
            if value is not None or channel.name not in from_terms:
                self._require_shape(channel.name, value, (self.num_envs, *channel.shape))
                channels[channel.name] = value
        return channels

    @override
    def controls(self, world: int) -> list[Hook]:
        return declared_hooks(self.state, world, self.state.controls, self._prolong)

    @override
    def _save(self) -> StateTree:
        return {"worlds": {name: value.clone() for name, value in self._tensors().items()}}

    @override
    def _load(self, saved: StateTree) -> None:
        if not self.state.writable:
            self.reset()
        self._assign({k: value.to(self.device, copy=True) for k, value in saved["worlds"].items()})

    @override
    def scene(self, world: int = 0) -> Scene | None:
        return self._scene

    @override
    def snapshot(self) -> Tensors:
        return {**self._tensors(), **self.state.commands} if self._scene else {}

    @functools.cached_property
    def _scene(self) -> Scene | None:
        return self.state.scene()

    @override
    def last_invalid_world(self) -> dict[str, Any]:
        if not self._incidents or not self._incidents["went_nan"].any():
            return {}
        world = int(self._incidents["went_nan"].int().argmax())
        return {"world": world} | {k: str(v[world].tolist()) for k, v in self._incidents.items()}

    def _tensors(self) -> dict[str, Tensor]:
        return {name: getattr(self.state, name) for name in self.state.writable}

    def _assign(self, tensors: Tensors) -> None:
        vars(self.state).update(tensors)

    def _require_shape(self, name: str, value: Any, shape: tuple[int, ...]) -> None:
        if not isinstance(value, Tensor) or value.shape != shape:
            found = (
                f"has the shape {tuple(value.shape)}" if torch.is_tensor(value) else "is missing"
            )
            raise InputError(
                f"{type(self.state).__name__}.{name} {found}. It should be a tensor of shape "
                f"{tuple(shape)}."
            )
