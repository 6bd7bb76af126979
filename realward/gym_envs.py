"""Realward's tasks as Gymnasium environments. Importing this module registers them.

An observation is the experiment's `features.actor`, and an action goes through its
`features.action`, so an outside learner meets the very problem that ours do.
"""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from typing_extensions import override

from realward import registry
from realward.experiment.keys import Keys
from realward.experiment.settings import use_machine
from realward.training.job import experiment_from
from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_policies.data.interaction import Interaction
from realward_policies.features import flattened
from realward_sim.interfaces import scoring_env

Info = dict[str, Any]


class _Worlds:
    """A batch of worlds in NumPy. A finished world has already been reset."""

    def __init__(self, experiment: str, overrides: Sequence[str], count: int) -> None:
        if isinstance(overrides, str) or count < 1:
            raise InputError("overrides must be a list of key=value, and num_envs at least 1.")
        self._experiment = experiment_from(Keys.parse([f"experiment={experiment}", *overrides]))
        self._count = count
        self._task = self._experiment.make_task(use_machine(self._experiment.device, None))
        with torch.random.fork_rng(devices=[]):  # its weights are never used
            self._policy = self._experiment.make_policy(self._task.spec)
        self._interaction: Interaction | None = None
        action_map, largest = self._policy.action_map, np.finfo(np.float32).max
        self.action_space = spaces.Box(_copy(action_map.action_low), _copy(action_map.action_high))
        self.observation_space = spaces.Box(-largest, largest, (self._policy.features.size,))
        self._fresh = False

    def reset(self, random: np.random.Generator, reseed: bool) -> Array:
        if reseed or self._interaction is None:
            env = scoring_env(self._task, self._count, int(random.integers(2**48)))
            self._interaction = Interaction(env, self._policy, self._experiment.features)
        elif not self._fresh:
            self._interaction.restart()
        self._fresh = False
        return _copy(flattened(self._interaction.actor_input))

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Array, Array]:
        """The observation, the one before any reset, the reward, and the three flags."""
        if (interaction := self._interaction) is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if actions.shape != (self._count, *self.action_space.shape):
            raise InputError(
                f"Each of {self._count} actions must have shape {self.action_space.shape}, "
                f"but together they have {actions.shape}."
            )
        device = interaction.env.device
        outcome = interaction.advance(torch.tensor(actions, dtype=torch.float32, device=device))
        step, final = outcome.step, flattened(interaction.actor_input)
        following = _copy(final)
        if outcome.ended.any() and step.final_observation is not None:
            last = flattened(interaction.inputs_for(step.final_observation, outcome.memory)[0])
            final = torch.where(step.invalid[:, None], final, last)  # a NaN action is in its memory
        self._fresh = bool(outcome.ended.all())
        seen = following, _copy(final), _copy(step.reward)
        # Gymnasium has no third flag. A NaN step is no fault of the policy's, so it truncates.
        cut = step.truncated | step.invalid
        return *seen, _copy(step.terminated), _copy(cut), _copy(step.invalid)


def _copy(tensor: torch.Tensor) -> Array:
    return tensor.cpu().numpy().copy()


class SingleEnv(gymnasium.Env[Array, Array]):
    """One world. `overrides` are words of `realward train`, such as ["task.episode_seconds=2"]."""

    def __init__(
        self, experiment: str, overrides: Sequence[str] = (), render_mode: None = None
    ) -> None:
        self._worlds = _Worlds(experiment, overrides, 1)
        self.observation_space = self._worlds.observation_space
        self.action_space = self._worlds.action_space

    @override
    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        return self._worlds.reset(self.np_random, seed is not None)[0], {}

    @override
    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        _, final, reward, terminated, truncated, invalid = self._worlds.step(np.array([action]))
        info = {"invalid": invalid.item()}
        return final[0], reward.item(), terminated.item(), truncated.item(), info


class BatchedEnv(VectorEnv[Array, Array, Array]):
    """All worlds in one simulator. A finished one resets in the same step."""

    def __init__(self, experiment: str, overrides: Sequence[str] = (), num_envs: int = 1) -> None:
        self._worlds, self.num_envs = _Worlds(experiment, overrides, num_envs), num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": []}
        self.single_observation_space = self._worlds.observation_space
        self.single_action_space = self._worlds.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    @override
    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        if options:
            raise InputError(f"These worlds reset together, and take no options: {list(options)}.")
        super().reset(seed=seed)
        return self._worlds.reset(self.np_random, seed is not None), {}

    @override
    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        seen, final, reward, terminated, truncated, invalid = self._worlds.step(np.asarray(actions))
        info: Info = {"invalid": invalid, "_invalid": np.ones_like(invalid)}
        if (ended := terminated | truncated).any():
            last = np.full(self.num_envs, None, object)
            for world in np.flatnonzero(ended):
                last[world] = final[world]
            info |= {"final_obs": last, "_final_obs": ended}
            info |= {"final_info": {}, "_final_info": ended.copy()}
        return seen, reward, terminated, truncated, info


for _id, _experiment in registry.merged("gym_ids").items():
    gymnasium.register(
        _id,
        entry_point=f"{__name__}:SingleEnv",
        vector_entry_point=f"{__name__}:BatchedEnv",
        kwargs={"experiment": _experiment},
    )
