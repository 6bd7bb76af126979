"""Sums up rewards, task metrics and finished episodes, for the log."""

import json
from collections import Counter
from collections.abc import Mapping

import torch
from torch import Tensor

from realward_policies.ranks import Ranks
from realward_sim.interfaces import Env, Step


class EpisodeStatistics:
    """Follows each world's episode. Its sums stay on the device until `means` is called."""

    def __init__(self, env: Env, ranks: Ranks) -> None:
        self._env, self._ranks = env, ranks
        self.so_far = torch.zeros(2, env.num_envs, device=env.device)  # return and length
        self._ones = torch.ones(env.num_envs, device=env.device)
        self._terms = torch.zeros(len(env.reward_names), device=env.device)
        self._sums: dict[tuple[str, ...], Tensor] = {}  # by the names of a step's metrics
        self._given = Counter[str]()

    def add(self, step: Step, ended: Tensor) -> None:
        """Count a step of every world."""
        returns, lengths = self.so_far.unbind()
        returns.add_(step.reward)
        lengths.add_(self._ones)
        marks = torch.stack([~step.invalid, step.invalid, step.terminated | step.truncated]).float()
        values = torch.stack([self._ones, returns, lengths, *step.metrics.values()])
        if (names := tuple(step.metrics)) not in self._sums:
            self._sums[names] = values.new_zeros(len(marks), len(values))
        self._sums[names].addmm_(marks, values.T)
        self._terms.addcmul_(marks[0] @ step.reward_terms, self._env.reward_weights)
        self.so_far.masked_fill_(ended, 0.0)

    def add_sums(self, sums: Mapping[str, float]) -> None:
        """Count steps that were summed elsewhere, under the names that `_taken_sums` gives."""
        self._given.update(sums)

    def means(self) -> tuple[dict[str, float], int]:
        """The means over all workers since the last call, and the number of NaN resets."""
        sums = self._taken_sums()
        if self._ranks.count > 1:  # an outside engine need not report the same metrics everywhere
            parts = [json.loads(part) for part in self._ranks.from_each(json.dumps(sums).encode())]
            common = [name for name in sums if all(name in part for part in parts)]
            sums = {name: sum(part[name] for part in parts) for name in common}
        if not sums:
            return {}, 0
        invalid, steps = round(sums.pop("invalid")), max(sums.pop("steps"), 1)
        episodes = sums.pop("episodes")
        totals = {name: sums.pop(name) for name in ("episode/return", "episode/length")}
        means = {name: total / steps for name, total in sums.items()}
        return means | {
            name: total / episodes for name, total in totals.items() if episodes
        }, invalid

    def _taken_sums(self) -> dict[str, float]:
        sums, self._given = self._given, Counter()
        tables = {names: table.tolist() for names, table in self._sums.items()}
        tables = {names: rows for names, rows in tables.items() if rows[0][0] or rows[1][0]}
        if not tables:
            return dict(sums)
        terms = zip(self._env.reward_names, self._terms.tolist(), strict=True)
        sums.update({f"reward/{name}": total for name, total in terms})
        for names, (valid, invalid, completed) in tables.items():
            sums.update(steps=valid[0], invalid=invalid[0], episodes=completed[0])
            sums.update({"episode/return": completed[1], "episode/length": completed[2]})
            sums.update({f"task/{n}": total for n, total in zip(names, valid[3:], strict=True)})
        for table in (self._terms, *self._sums.values()):
            table.zero_()  # in place, since a CUDA graph may be adding to it
        return dict(sums)
