"""Where a training loop's time goes, by phase.

    python benchmarks/phases.py [EXPERIMENT ...] [device=cuda] [threads=1]

A phase's time leaves out that of the phases inside it. With threads=1 on a CPU the clock is the
process's own, so other work on the machine hardly counts.
"""

import contextlib
import functools
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from timing import arguments, finish, training_of

from realward.training.loop import Training

EXPERIMENTS = ("quadrotor_l2f", "go2", "carl", "vla_grpo")
SECONDS = 4.0  # at least, after one iteration to warm up
REST = "other"
# By path from the learner. A learner or environment that lacks one has no such phase.
PHASES = {
    "learn": "update",
    "_learn": "update",
    "collect": "acting and advantages",
    "unrolled.collect": "acting and gradients",
    "policy.perceive_all": "perception",
    "interaction.advance": "features and statistics",
    "interaction.env.step": "task",
    "interaction.env.play": "task",
    "interaction.env.begin": "task",
    "interaction.env.engine.whole_step": "physics",
    "interaction.env.worlds.advance": "physics",
    "interaction.env.worlds.finish_step": "physics",
    "interaction.env.engine._advance": "physics",
    "interaction.env.stage.cameras.render": "rendering",
}


class Stopwatch:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.seconds: Counter[str] = Counter()
        self._clock, self._open, self._since = clock, [REST], clock()

    def lap(self) -> None:
        before, self._since = self._since, self._clock()
        self.seconds[self._open[-1]] += self._since - before

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self.lap()
        self._open.append(name)
        yield
        self.lap()
        self._open.pop()


def profile(training: Training, one_thread: bool) -> tuple[int, Counter[str]]:
    """Environment steps, and the seconds that they took in each phase."""

    def clock() -> float:
        finish(training.device)
        return time.process_time() if one_thread else time.perf_counter()

    learner: Any = training.learner
    learner.iterate(0.0)
    watch, steps = Stopwatch(clock), training.env_steps
    for path, name in PHASES.items():
        *owners, method = path.split(".")
        with contextlib.suppress(AttributeError):
            owner = functools.reduce(getattr, owners, learner)
            setattr(owner, method, watch.phase(name)(getattr(owner, method)))
    while watch.seconds.total() < SECONDS:
        learner.iterate(training.env_steps / training.experiment.steps)
        training.context.statistics()
        watch.lap()
    return training.env_steps - steps, watch.seconds


def main() -> None:
    names, words = arguments(sys.argv[1:])
    for name in names or EXPERIMENTS:
        training = training_of(f"experiment={name}", *words)
        one_thread = training.experiment.threads == 1 and training.device.type == "cpu"
        with training.arithmetic.in_use():
            steps, seconds = profile(training, one_thread)
        print(f"{name}: {steps / seconds.total():,.0f} steps/s")
        for phase, spent in seconds.most_common():
            share = spent / seconds.total()
            print(f"  {phase:<26} {1e6 * spent / steps:>8.2f} µs a step {share:>5.0%}")


if __name__ == "__main__":
    main()
