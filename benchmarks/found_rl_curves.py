"""Driving score along a run of experiment=found_rl, on the same unseen routes for every run.

python benchmarks/found_rl_curves.py POINTS ROUTES [KEY=VALUE ...]

It trains as `realward train` does, keeps the policy at POINTS even intervals, and scores each.
"""

import copy
import statistics
import sys
import time
from collections.abc import Sequence

import torch

from realward.experiment.keys import Keys
from realward.experiment.settings import seed_for
from realward.training.job import experiment_from
from realward.training.loop import Training
from realward_policies.features import VECTOR
from realward_policies.policy import Policy
from realward_sim.driving.handover import command_tensor
from realward_sim.driving.infractions import InfractionLog
from realward_sim.driving.records import Drive, Trip
from realward_sim.driving.scoring import RULES, scores
from realward_sim.driving.task import DrivingTask
from realward_sim.driving.worlds import Worlds

ROUTE_SEED = seed_for("evaluation", 1000)


@torch.no_grad()
def drives(
    task: DrivingTask, trips: Sequence[Trip], policies: Sequence[Policy]
) -> list[list[Drive]]:
    """As `task.drive`, but for all the policies at once, and with no work for finished worlds."""
    routes, first = len(trips), policies[0]
    count, device = routes * len(policies), task.device
    repeated = [*trips] * len(policies)
    worlds = Worlds(repeated, task.car, task.driving, count, ROUTE_SEED, device, scoring=True)
    worlds.world["stream"][:] = worlds.world["stream"][:routes].repeat(len(policies))
    infraction_log, seen = InfractionLog(worlds), worlds.reset()
    memory = torch.zeros(count, first.features.memory_size)
    while infraction_log.running.any():
        rows = torch.from_numpy(infraction_log.running.nonzero()[0])
        channels = {c.name: seen[c.name].index_select(0, rows) for c in first.inputs}
        features, pending = first.features(channels, memory[rows])
        shares = features[VECTOR].split(torch.bincount(rows // routes).tolist())
        pairs = zip(policies, shares, strict=False)
        action = torch.cat([policy.network({VECTOR: own}, own[:, :0])[0] for policy, own in pairs])
        commands, applied = first.action_map(action)
        memory[rows] = first.features.remember(pending, applied)
        worlds.commands[rows, 0] = command_tensor(commands)
        worlds.step(restart=False)
        infraction_log.update()
    return [infraction_log.drives[start : start + routes] for start in range(0, count, routes)]


def main() -> None:
    points, routes, words = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
    experiment = experiment_from(Keys.parse(["experiment=found_rl", *words]))
    training = Training(experiment)
    kept, policies = [], []
    with training.teachers, training.arithmetic.in_use():
        began = time.perf_counter()
        for point in range(1, points + 1):
            while training.env_steps < experiment.steps * point / points:
                training.learner.iterate(training.env_steps / experiment.steps)
            kept.append((training.env_steps, time.perf_counter() - began))
            policies.append(copy.deepcopy(training.policy))
    print(" ".join(words), training.teachers.metrics(), *training.teachers.notes(), sep="\n")
    task = training.task
    driven = drives(task, task.trips_to_score(routes, ROUTE_SEED), policies)
    for (steps, seconds), own in zip(kept, driven, strict=True):
        found = [scores(drive.record, RULES[task.driving.rules]).driving_score for drive in own]
        mean, error = statistics.fmean(found), statistics.stdev(found) / routes**0.5
        print(f"{steps:>10,} steps {seconds:>6.0f} s  driving score {mean:5.1f} ± {error:.1f}")


if __name__ == "__main__":
    main()
