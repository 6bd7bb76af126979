"""`sim=isaaclab`: any manager-based or direct task of Isaac Lab 2.3 or 3.0."""

import logging
from typing import Annotated, Any

import torch
from gymnasium import spaces
from pydantic import Field, field_validator
from torch import Tensor
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_sim.interfaces import Component, SimSettings
from realward_sim.isaac import launch, options, terms
from realward_sim.isaac.env import GroupWiring, Wiring
from realward_sim.isaac.robot_wiring import RobotWiring, robot_of
from realward_sim.isaac.simulation import Groups, Simulation, Transition
from realward_sim.isaac.task import IsaacTask, IsaacTaskSettings

Preset = Annotated[str, Field(pattern=r"^\w+$")]
_log = logging.getLogger(__name__)


class IsaacLabSettings(SimSettings):
    """The settings of `sim=isaaclab`: how Isaac Lab is launched."""

    physics: Preset | None
    presets: list[Preset]
    final_observation: bool
    cameras: bool
    verbose: bool

    @property
    def overrides(self) -> list[str]:
        """The physics and presets as Isaac Lab 3.0's command-line overrides."""
        physics = [f"physics={self.physics}"] if self.physics else []
        return physics + [f"presets={name}" for name in self.presets]


class IsaacLabTaskSettings(IsaacTaskSettings):
    """The settings of `task=isaaclab`: the observation groups, and changes to its config."""

    actor_group: str
    critic_group: str | None
    options: dict[str, Any]

    @field_validator("options")
    @classmethod
    def _runs_no_code(cls, given: dict[str, Any]) -> dict[str, Any]:
        options.require_no_text(given)
        return given

    @override
    def build(self, robot: Component, sim: SimSettings, device: torch.device) -> IsaacTask:
        if not isinstance(sim, IsaacLabSettings):
            raise InputError(f"task=isaaclab runs in sim=isaaclab only, not in sim={sim.kind}.")
        described = robot_of(robot)

        def open_simulation(num_envs: int, seed: int) -> tuple[Simulation, Wiring]:
            simulation = IsaacLab(self._open(sim, device, num_envs, seed), self.id)
            wiring = GroupWiring(simulation, self.actor_group, self.critic_group, self.action_limit)
            return simulation, RobotWiring(simulation, wiring, described) if described else wiring

        return IsaacTask(open_simulation, self.eval_envs)

    def _open(self, sim: IsaacLabSettings, device: torch.device, num_envs: int, seed: int) -> Any:
        def adjust(config: Any) -> None:
            options.apply(config, self.options)
            if config.scene.num_envs != num_envs:
                raise _reserved("scene.num_envs", "algo.num_envs")
            for key, ours in (("seed", "seed"), ("compute_final_obs", "sim.final_observation")):
                if key in self.options:
                    raise _reserved(key, ours)
            config.seed = seed
            if hasattr(config, "compute_final_obs"):  # from 3.0
                config.compute_final_obs = sim.final_observation

        return launch.open_env(
            self.id, str(device), num_envs, sim.overrides, adjust, sim.cameras, sim.verbose
        )


def _reserved(key: str, ours: str) -> InputError:
    return InputError(f"task.options.{key} is Realward's to set. Use {ours}=.")


class IsaacLab(Simulation):
    """An Isaac Lab environment with one agent and continuous actions."""

    def __init__(self, wrapped: Any, name: str) -> None:
        self._wrapped, self.env = wrapped, wrapped.unwrapped
        if hasattr(self.env, "possible_agents"):
            raise InputError(f"{name} has several agents, and Realward's learners train one.")
        space = self.env.single_action_space
        if not isinstance(space, spaces.Box):
            raise InputError(f"{name} has the action space {space}. Realward needs one Box.")
        self._action_shape = space.shape
        self.action_bounds = space.low.flatten(), space.high.flatten()
        self.rate_hz = round(1 / self.env.step_dt, 9)
        self.has_final_observation = getattr(self.env.cfg, "compute_final_obs", False)
        self.finite_horizon = bool(self.env.cfg.is_finite_horizon)

    @override
    def terms(self, group: str) -> dict[str, Any] | None:
        if not hasattr(self.env, "action_manager"):
            return None  # a direct task
        try:
            return terms.describe(self.env, group)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # Terms are anyone's code. One that cannot be described can still be trained on.
            _log.warning(
                "Warning: this task's terms cannot be described (%r), so its export will take "
                "Isaac Lab's own observation, and cannot run on a robot.",
                error,
            )
            return None

    @override
    def reset(self, seed: int) -> Groups:
        return self._wrapped.reset(seed=seed)[0]

    @override
    def step(self, action: Tensor) -> Transition:
        shaped = action.reshape(-1, *self._action_shape)
        groups, reward, terminated, timed_out, extras = self._wrapped.step(shaped)
        final, log = extras.get("final_obs"), extras.get("log", {})
        return Transition(groups, reward, terminated.bool(), timed_out.bool(), final, log)
