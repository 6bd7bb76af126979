"""Realward's tasks as a `VecEnv` of rsl_rl. Needs that package.

The group `policy` is the experiment's `features.actor`, `critic` is all that our own critic sees,
and an action goes through `features.action`.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from rsl_rl.env import VecEnv
from tensordict import TensorDict
from torch import Tensor

from realward.experiment.keys import Keys
from realward.experiment.settings import seed_for, use_machine
from realward.training.job import experiment_from
from realward_hardware.errors import InputError
from realward_policies.data.interaction import Interaction, Outcome
from realward_policies.features import flattened


class RslVecEnv(VecEnv):  # type: ignore[misc]
    """An experiment's worlds. `overrides` are words of `realward train`, such as ["seed=1"].

    The tasks keep their own clocks, so writing to `episode_length_buf` ends no episode sooner.
    """

    def __init__(self, experiment: str, num_envs: int, overrides: Sequence[str] = ()) -> None:
        if isinstance(overrides, str) or num_envs < 1:
            raise InputError("overrides must be a list of key=value, and num_envs at least 1.")
        settings = experiment_from(Keys.parse([f"experiment={experiment}", *overrides]))
        seconds = getattr(settings.task, "episode_seconds", None)
        if seconds is None:
            raise InputError(
                f"experiment={experiment} has no task.episode_seconds, and rsl_rl needs a limit."
            )
        self.device = use_machine(settings.device, None)
        env = settings.make_task(self.device).make_env(num_envs, seed_for("worlds", settings.seed))
        with torch.random.fork_rng(devices=[]):  # its weights are never used
            policy = settings.make_policy(env.spec)
        self._interaction = Interaction(env, policy, settings.features)
        self.cfg = settings.to_json()
        self.num_envs, self.num_actions = env.num_envs, policy.action_map.size
        self.max_episode_length = math.ceil(round(seconds * env.spec.rate_hz, 6))
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)

    def get_observations(self) -> TensorDict:
        """The groups `policy` and `critic`, each of shape (worlds, features)."""
        interaction = self._interaction
        return self._groups(flattened(interaction.actor_input), interaction.critic_input)

    # The runner steps in inference mode, whose tensors no later step outside it could update.
    @torch.inference_mode(False)
    @torch.no_grad()
    def step(self, actions: Tensor) -> tuple[TensorDict, Tensor, Tensor, dict[str, Any]]:
        """Apply (worlds, actions), and give the observations, rewards, dones and extras."""
        if actions.shape != (self.num_envs, self.num_actions):
            raise InputError(
                f"The actions must have shape {(self.num_envs, self.num_actions)}, not "
                f"{tuple(actions.shape)}."
            )
        before = self.get_observations()
        outcome = self._interaction.advance(actions.to(self.device, torch.float32, copy=True))
        step, env = outcome.step, self._interaction.env
        self.episode_length_buf = (self.episode_length_buf + 1).masked_fill(outcome.ended, 0)
        terms = (step.reward_terms.mean(dim=0) * env.reward_weights).unbind()
        log = {f"reward/{name}": term for name, term in zip(env.reward_names, terms, strict=True)}
        extras = {
            # rsl_rl has no third flag. A NaN step is no fault of the policy's, so it times out.
            "time_outs": step.truncated | step.invalid,
            "final_obs": self._final(outcome, before),
            "log": log | {f"task/{name}": value.mean() for name, value in step.metrics.items()},
        }
        return self.get_observations(), step.reward.clone(), outcome.ended.long(), extras

    def _final(self, outcome: Outcome, before: TensorDict) -> TensorDict:
        """Where the last observation is unknown or NaN, the one before it stands in."""
        step = outcome.step
        if step.final_observation is None:
            return before
        actor, critic = self._interaction.inputs_for(step.final_observation, outcome.memory)
        pairs = zip((before["policy"], before["critic"]), (flattened(actor), critic), strict=True)
        return self._groups(*(torch.where(step.invalid[:, None], a, b) for a, b in pairs))

    def _groups(self, actor: Tensor, critic: Tensor) -> TensorDict:
        """Features are made anew on each step, so the runner may keep these."""
        return TensorDict({"policy": actor, "critic": critic}, batch_size=[self.num_envs])
