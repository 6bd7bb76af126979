"""Rollouts through a differentiable environment, with the return's gradient by each action."""

from typing import Any

import torch
from torch import Tensor
from typing_extensions import override

from realward_policies.data.batch import ACTOR, Batch
from realward_policies.data.interaction import Interaction
from realward_policies.data.state import Stateful
from realward_policies.features import VECTOR
from realward_policies.policy import joined_state
from realward_sim.interfaces import StateTree, Tensors
from realward_sim.interfaces.fusion.routine import Routine, gradients
from realward_sim.interfaces.native import by_column

_NEXT, _BY, _KEPT = "next ", "by ", "kept "  # prefixes of a routine's outputs


class Unrolled(Stateful):
    """Acts in the worlds of `interaction` for `steps` steps at a time, and differentiates back.

    All memory is made once, so that each pass of the policy is one call of compiled code.
    `obstacle` says why torch runs the policy instead, or is None.
    """

    def __init__(self, interaction: Interaction, steps: int, discount: float) -> None:
        env, policy = interaction.env, interaction.policy
        self._interaction, self._policy, self._steps = interaction, policy, steps
        self._tape = tape = env.tape(steps, [channel.name for channel in policy.inputs])
        worlds, device = env.num_envs, env.device
        self._discounts = discount ** torch.arange(steps, device=device)[:, None]
        tape.reward_gradients.copy_(self._discounts)

        def each_step(*shape: int, dtype: Any = torch.float32) -> Tensor:
            flat = by_column(steps * worlds, torch.Size(shape).numel(), device, dtype)
            return flat.view(steps, worlds, *shape)

        self._state, self._state_gradient, self._episode = (
            by_column(worlds, width, device) for width in (policy.state_size, policy.state_size, 2)
        )
        self._seen = {c.name: tape.result.observation[c.name] for c in policy.inputs}
        self._noise, self._action_gradient = (each_step(policy.action_map.size) for _ in range(2))
        self._features = each_step(policy.features.size)
        self._hidden_gradient = each_step(policy.network.hidden_size)
        self._kept = {name: each_step(*value.shape[1:]) for name, value in self._seen.items()}
        self._kept["state"], ended = each_step(policy.state_size), each_step()
        step = tape.result
        outcome = {name: getattr(step, name) for name in ("terminated", "truncated", "invalid")}
        outcome |= {"reward": step.reward, "terms": step.reward_terms}
        outcome |= {f"task/{name}": value for name, value in step.metrics.items()}
        outcome |= {"state": self._state, "episode": self._episode}
        self._sum_names = ["steps", "invalid", "episodes", "episode/return", "episode/length"]
        self._sum_names += [
            *(f"reward/{n}" for n in env.reward_names),
            *(f"task/{n}" for n in step.metrics),
        ]
        self._sums = outcome["sums"] = by_column(worlds, len(self._sum_names), device)

        acting, settling, undoing = [], [], []  # a routine's inputs and outputs, at each step
        for at in range(steps):
            noise, kept = self._noise[at], {name: value[at] for name, value in self._kept.items()}
            results = {**tape.commands, _NEXT + "state": self._state, ACTOR: self._features[at]}
            given = self._seen | {"state": self._state, "noise": noise}
            acting.append((given, results | _named(_KEPT, kept)))
            settling.append((outcome, outcome | {"ended": ended[at]}))
            later = _named(_BY, {**tape.command_gradients, _NEXT + "state": self._state_gradient})
            found = {**tape.observation_gradients, "state": self._state_gradient}
            found |= {"noise": self._action_gradient[at], "hidden": self._hidden_gradient[at]}
            undoing.append((kept | later | {"noise": noise, "ended": ended[at]}, found))
        live = list(policy.state_dict(keep_vars=True).values())
        act = Routine(self._act, acting[0][0], live, verify=True)
        undo = Routine(self._undo, undoing[0][0], live, verify=True)
        settle = Routine(self._settle, outcome, [env.reward_weights])
        self.obstacle = act.obstacle or undo.obstacle
        self._acts, self._settles, self._undos = (
            [routine.bind(*tensors) for tensors in calls]
            for routine, calls in ((act, acting), (settle, settling), (undo, undoing))
        )

    @torch.no_grad()
    def collect(self, action_noise: float, random: torch.Generator) -> Batch:
        """The next steps, as (steps, worlds, n) columns that hold until the next call.

        `action_gradient` and `hidden_gradient` are those of the discounted return from that step
        to the end of its episode or of the rollout, by the network's two results.
        """
        tape, noise = self._tape, self._noise.permute(2, 0, 1)
        noise.copy_(action_noise * torch.randn(noise.shape, generator=random, device=noise.device))
        for at in range(self._steps):
            self._acts[at]()
            tape.step(at)
            self._settles[at]()
        for gradient in (self._state_gradient, *tape.observation_gradients.values()):
            gradient.zero_()
        for at in reversed(range(self._steps)):
            tape.step_back(at)
            self._undos[at]()
        sums = dict(zip(self._sum_names, self._sums.sum(dim=0).tolist(), strict=True))
        self._interaction.add_steps(self._steps, sums)
        self._sums.zero_()
        return {
            ACTOR: self._features,
            "hidden": self._kept["state"][..., self._policy.features.memory_size :],
            "action_gradient": self._action_gradient / self._discounts[..., None],
            "hidden_gradient": self._hidden_gradient / self._discounts[..., None],
        }

    def _act(self, given: Tensors) -> dict[str, Tensor]:
        """The policy's step, with noise on its action."""
        policy, state = self._policy, given["state"]
        split = policy.features.memory_size
        features, pending = policy.features(given, state[:, :split])
        action, hidden = policy.network(features, state[:, split:])
        commands, applied = policy.action_map(action + given["noise"])
        after = joined_state(policy.features.remember(pending, applied), hidden)
        kept = _named(_KEPT, {name: given[name] for name in self._kept})
        return commands | kept | {_NEXT + "state": after, ACTOR: features[VECTOR]}

    def _undo(self, given: Tensors) -> dict[str, Tensor]:
        """From the gradients by a step's commands and next state, those by what it was given."""
        by_state = given[_BY + _NEXT + "state"].masked_fill(given["ended"][:, None] > 0, 0.0)

        def results(varied: Tensors) -> list[tuple[Tensor, Tensor]]:
            acted = self._act(varied)
            commands = [(acted[name], given[_BY + name]) for name in self._tape.commands]
            return [*commands, (acted[_NEXT + "state"], by_state)]

        found = gradients(results, given, (*self._tape.observation_gradients, "state", "noise"))
        return found | {"hidden": by_state[:, self._policy.features.memory_size :]}

    def _settle(self, given: Tensors) -> dict[str, Tensor]:
        """Add a step to each world's statistics, and clear the state of those that it ended."""
        completed, invalid = (
            (given["terminated"] | given["truncated"])[:, None],
            given["invalid"][:, None],
        )
        valid, reward = (~invalid).float(), given["reward"][:, None]
        episode = given["episode"] + torch.cat([reward, torch.ones_like(reward)], dim=1)
        metrics = [value[:, None] for name, value in given.items() if name.startswith("task/")]
        means = [given["terms"] * self._interaction.env.reward_weights, *metrics]
        counts = [valid, 1 - valid, completed.float(), completed.float() * episode]
        ended = completed | invalid
        return {
            "sums": given["sums"] + torch.cat([*counts, *(valid * v for v in means)], dim=1),
            "state": given["state"].masked_fill(ended, 0.0),
            "episode": episode.masked_fill(ended, 0.0),
            "ended": ended.float(),
        }

    def _memory(self) -> dict[str, Tensor]:
        return {"state": self._state, "episode": self._episode} | _named("seen ", self._seen)

    @override
    def state_dict(self) -> StateTree:
        dense = torch.contiguous_format
        return {name: value.clone(memory_format=dense) for name, value in self._memory().items()}

    @override
    def load_state_dict(self, state: StateTree) -> None:
        for name, value in self._memory().items():
            value.copy_(state[name])


def _named(prefix: str, tensors: Tensors) -> dict[str, Tensor]:
    return {prefix + name: value for name, value in tensors.items()}
