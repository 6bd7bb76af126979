"""PPO's samples a second against rsl_rl's, with equal tasks, networks, batches and epochs.

    python benchmarks/ppo_samples.py [EXPERIMENT ...] [device=cuda] [threads=1]

Both pay for the same environment, so the ratio is also given with its time taken out. Our actor's
mirror symmetry is off, since rsl_rl's has none.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import trainers
from timing import arguments, finish, rates, show

from realward_policies.algorithms.interaction import Interaction

EXPERIMENTS = ("quadrotor_l2f", "go2")
PEER = "rsl_rl"


class Apart:
    """A trainer's iterations, with the samples a second of each outside the environment."""

    def __init__(self, trainer: trainers.Trainer) -> None:
        self._iterate = trainer.iterate
        self.rates: list[float] = []

    def __call__(self) -> int:
        advance, inside = Interaction.advance, []

        def timed(interaction: Interaction, *rest: Any) -> Any:
            return _timed(lambda: advance(interaction, *rest), inside, interaction)

        Interaction.advance, began = timed, time.perf_counter()
        samples = self._iterate()
        self.rates.append(samples / (time.perf_counter() - began - sum(inside)))
        Interaction.advance = advance
        return samples


def _timed(work: Callable[[], Any], seconds: list[float], interaction: Interaction) -> Any:
    finish(interaction.env.device)
    began, result = time.perf_counter(), work()
    finish(interaction.env.device)
    seconds.append(time.perf_counter() - began)
    return result


def main() -> None:
    names, words = arguments(sys.argv[1:])
    words = ["++features.symmetric=false", *words]
    for name in names or EXPERIMENTS:
        ours = trainers.realward(name, words)
        theirs = trainers.rsl_rl(name, words, trainers.Recipe.like_ours(name, words))
        if ours.weights != theirs.weights:
            sys.exit(f"The networks differ: {ours.weights:,} weights against {theirs.weights:,}.")
        contenders = {PEER: Apart(theirs), "Realward": Apart(ours)}
        print(f"{name}, {ours.weights:,} weights")
        show(rates(contenders, seconds=1.5), PEER, "samples")
        print(f"{name}, without the environment's time")
        show({k: statistics.median(v.rates) for k, v in contenders.items()}, PEER, "samples")


if __name__ == "__main__":
    main()
