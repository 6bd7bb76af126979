"""Training time until a Go2 walks equally well: Realward, rsl_rl and Stable-Baselines3.

    python benchmarks/time_to_score.py [SECONDS] [device=cuda] [seed=1]

All train on the same task, features and number of worlds, in turns, for at most SECONDS each. After
each turn the task's own evaluation scores the policy, off the clock, unless a quick trial shows
that it is still far off. So a time is up to one turn too long, which is 15% or 4 s. The peers have
Isaac Lab's settings for this robot, and rsl_rl also runs with ours. Only our actor is
mirror-symmetric, as shipped; features.symmetric=false takes that away.
"""

import sys
import time
from dataclasses import dataclass

import torch
import trainers
from timing import arguments, experiment_of
from torch import Tensor

from realward.experiment.settings import Experiment, seed_for, use_machine
from realward_policies.features import VECTOR
from realward_policies.policy import PolicyController
from realward_sim.interfaces import Controller, Env, Task

NAME, OURS = "go2", "Realward"
GOAL = {"velocity_error": 0.15, "yaw_rate_error": 0.15, "fall_rate": 0.05}  # at most
EPISODES = 64
CAP_SECONDS = 600.0
TURN_SECONDS, TURN_SHARE = 4.0, 0.15  # the longer of this, and of this share of the time so far
TRIAL_STEPS = 200
FAR_OFF = 1.5  # times the goal. A trial's errors include getting up to speed, so they run high


class Borrowed(torch.nn.Module):
    """A trainer's actor in the place of a policy's network."""

    def __init__(self, trainer: trainers.Trainer) -> None:
        super().__init__()
        self._act = trainer.act

    def forward(self, features: dict[str, Tensor], hidden: Tensor) -> tuple[Tensor, Tensor]:
        return self._act(features[VECTOR]), hidden


def trial_errors(env: Env, controller: Controller) -> dict[str, float]:
    """The mean tracking errors of a few seconds in training's worlds."""
    errors, seen = {name: 0.0 for name in GOAL if name.endswith("error")}, env.reset()
    controller.start(env.num_envs)
    for _ in range(TRIAL_STEPS):
        step = env.step(controller.act(seen))
        controller.forget(step.terminated | step.truncated | step.invalid)
        seen = step.observation
        for name in errors:
            errors[name] += float(step.metrics[name].mean()) / TRIAL_STEPS
    return errors


@dataclass
class Entrant:
    trainer: trainers.Trainer
    seconds: float = 0.0
    steps: int = 0
    score: str = ""
    reached: bool = False

    def train(self, cap: float) -> None:
        until = min(cap, self.seconds + max(TURN_SECONDS, TURN_SHARE * self.seconds))
        began = time.perf_counter() - self.seconds
        while self.seconds < until:
            self.steps += self.trainer.iterate()
            self.seconds = time.perf_counter() - began

    def judge(self, experiment: Experiment, task: Task, trial: Env) -> None:
        policy = experiment.make_policy(task.spec)
        policy.network = Borrowed(self.trainer)
        controller = PolicyController(policy, trial.device)
        found, note = trial_errors(trial, controller), " (in a quick trial)"
        if all(error <= FAR_OFF * GOAL[name] for name, error in found.items()):
            seed = seed_for("evaluation", experiment.seed)
            found, note = task.evaluate(controller, EPISODES, seed).metrics, ""
            self.reached = all(found[name] <= most for name, most in GOAL.items())
        self.score = ", ".join(f"{k} {found[k]:.3f}" for k in GOAL if k in found) + note


def main() -> None:
    plain, words = arguments(sys.argv[1:])
    cap = float(plain[0]) if plain else CAP_SECONDS
    experiment = experiment_of(f"experiment={NAME}", *words)
    device = use_machine(experiment.device, experiment.threads)
    task, usual = experiment.make_task(device), trainers.Recipe()
    trial = task.make_env(EPISODES, seed_for("trials", experiment.seed))
    entrants = {
        OURS: Entrant(trainers.realward(NAME, words)),
        "rsl_rl": Entrant(trainers.rsl_rl(NAME, words, usual)),
        "rsl_rl, our settings": Entrant(
            trainers.rsl_rl(NAME, words, trainers.Recipe.like_ours(NAME, words))
        ),
        "Stable-Baselines3": Entrant(trainers.stable_baselines3(NAME, words, usual)),
    }
    while left := {k: e for k, e in entrants.items() if not e.reached and e.seconds < cap}:
        for name, entrant in left.items():
            entrant.train(cap)
            entrant.judge(experiment, task, trial)
            print(f"  {name:<22} {entrant.seconds:>5.0f} s: {entrant.score}", flush=True)

    print("To", ", ".join(f"{name} {most}" for name, most in GOAL.items()))
    ours = entrants[OURS]
    for name, entrant in entrants.items():
        spent = f"{entrant.seconds:.0f} s and {entrant.steps / 1e6:.1f} M steps"
        if not entrant.reached:
            print(f"{name:<22} not reached in {spent}: {entrant.score}")
        elif ours.reached:
            print(f"{name:<22} {spent}, {entrant.seconds / ours.seconds:.2f} times our time")
        else:
            print(f"{name:<22} {spent}")


if __name__ == "__main__":
    main()
