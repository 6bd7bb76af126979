"""PPO's samples a second against rsl_rl's, with equal tasks, networks, batches and epochs.

    python benchmarks/ppo_samples.py [EXPERIMENT ...] [device=cuda] [threads=1]

Both pay for the same environment, so the ratio is also given with its time taken out, and for
rsl_rl that of our adapter too. Our actor's mirror symmetry is off, since rsl_rl's has none.
"""

import statistics
import sys
import time
from typing import Any
from unittest import mock

import trainers
from timing import arguments, finish, rates, show

from realward.rsl_env import RslVecEnv
from realward_policies.data.interaction import Interaction

EXPERIMENTS = ("quadrotor_l2f", "go2")
AS_PPO = {"quadrotor": ["algo=ppo"], "quadrotor_l2f": ["algo=ppo_hover"]}
PEER = "rsl_rl"


class Apart:
    """A trainer's iterations, with the samples a second of each outside the method `step`."""

    def __init__(self, trainer: trainers.Trainer, owner: type, step: str) -> None:
        self._trainer, self._owner, self._step = trainer, owner, step
        self.rates: list[float] = []

    def __call__(self) -> int:
        step, inside = getattr(self._owner, self._step), []

        def timed(*given: Any) -> Any:
            finish(self._trainer.device)
            began, result = time.perf_counter(), step(*given)
            finish(self._trainer.device)
            inside.append(time.perf_counter() - began)
            return result

        with mock.patch.object(self._owner, self._step, timed):
            began, samples = time.perf_counter(), self._trainer.iterate()
            self.rates.append(samples / (time.perf_counter() - began - sum(inside)))
        return samples


def main() -> None:
    names, given = arguments(sys.argv[1:])
    for name in names or EXPERIMENTS:
        words = ["++features.symmetric=false", *AS_PPO.get(name, ()), *given]
        ours = trainers.realward(name, words)
        theirs = trainers.rsl_rl(name, words, trainers.Recipe.like_ours(name, words))
        if ours.weights != theirs.weights:
            sys.exit(f"The networks differ: {ours.weights:,} weights against {theirs.weights:,}.")
        contenders = {
            PEER: Apart(theirs, RslVecEnv, "step"),
            "Realward": Apart(ours, Interaction, "advance"),
        }
        print(f"{name}, {ours.weights:,} weights")
        show(rates(contenders, seconds=1.5), PEER, "samples")
        print(f"{name}, without the environment's time")
        show({k: statistics.median(v.rates) for k, v in contenders.items()}, PEER, "samples")


if __name__ == "__main__":
    main()
