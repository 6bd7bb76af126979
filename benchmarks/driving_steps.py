"""The town simulator's speed on a map, beside highway-env and EnvPool, and how its cost grows.

    python benchmarks/driving_steps.py [MAP.xodr] [device=cuda] [threads=1]

Without a map it takes generated towns. Needs the bench extra. The expert drives each scene once,
and the timed runs replay its commands from the same state: the drive is the closed-loop one,
without the controller's time. A vehicle update is one vehicle moved by one physics step.
"""

import math
import sys
from collections.abc import Callable, Sequence

import envpool
import gymnasium
import highway_env
import numpy as np
import torch
from timing import arguments, experiment_of, rates

from realward.experiment.settings import use_machine
from realward_hardware.roads.opendrive import parse_map
from realward_hardware.roads.planner import Planner
from realward_sim.driving.env import DrivingEnv
from realward_sim.driving.expert import Expert
from realward_sim.driving.records import Trip
from realward_sim.driving.state import VEHICLE
from realward_sim.driving.task import DrivingTask

WORLDS, VEHICLES = 48, 30  # before either is taken 10 times
SETTLING, STEPS = 50, 50
ROADS, ROAD_LENGTH, ROAD_SPACING = 24, 1600, 40  # of the map with room; m
MARGIN = 360  # m from its routes to its edges, which is more than the widest traffic radius
POOL = 256  # EnvPool's environments


class Replay:
    def __init__(
        self, task: DrivingTask, trips: Sequence[Trip], worlds: int, traffic: int = 1
    ) -> None:
        """`traffic` multiplies the actors, and the area that they have."""
        changes = {
            "vehicles": traffic * VEHICLES,
            "pedestrians": traffic * task.driving.pedestrians,
            "traffic_radius": math.sqrt(traffic) * task.driving.traffic_radius,
        }
        driving = task.driving.model_copy(update=changes)
        env = self._env = DrivingEnv(trips, task.car, driving, worlds, 0, task.device)
        expert, observation = Expert(task.car), env.reset()
        for _ in range(SETTLING):
            observation = env.step(expert.act(observation)).observation
        self._start, self._commands = env.state_dict(), []
        self.worlds, self.vehicles, self.speed = worlds, 0.0, 0.0
        for _ in range(STEPS):
            self._commands.append(expert.act(observation))
            observation = env.step(self._commands[-1]).observation
            self.vehicles += int((env.worlds.actor("kind") == VEHICLE).sum()) / worlds / STEPS
            self.speed += float(observation["speed"].mean()) / STEPS
        self._end = observation["route"].clone()

    def __call__(self) -> int:
        self._env.load_state_dict(self._start)
        for commands in self._commands:
            step = self._env.step(commands)
        assert torch.equal(step.observation["route"], self._end)  # also waits for a GPU
        return STEPS * self.worlds


def parallel_roads(count: int) -> list[Trip]:
    """A map that is as dense everywhere, with routes spread over all but its margin."""
    lane = '<lane id="{}" type="driving"><width sOffset="0" a="3.5" b="0" c="0" d="0"/></lane>'
    roads = "".join(
        f'<road id="{i}" length="{ROAD_LENGTH}" junction="-1"><planView>'
        f'<geometry s="0" x="0" y="{i * ROAD_SPACING}" hdg="0" length="{ROAD_LENGTH}"><line/>'
        f'</geometry></planView><lanes><laneSection s="0"><left>{lane.format(1)}</left>'
        f"<right>{lane.format(-1)}</right></laneSection></lanes></road>"
        for i in range(count)
    )
    road_map = parse_map(f"<OpenDRIVE>{roads}</OpenDRIVE>", "parallel")
    planner, edge = Planner(road_map), MARGIN // ROAD_SPACING
    trips = []
    for i in np.unique(np.linspace(edge, count - 1 - edge, WORLDS, dtype=int)):
        ends = [(x, i * ROAD_SPACING - 1.75, 0) for x in (MARGIN, ROAD_LENGTH - MARGIN)]
        trips.append(Trip(str(i), road_map, planner.plan(np.array(ends), "a straight route")))
    return trips


def highway() -> Callable[[], int]:
    gymnasium.register_envs(highway_env)
    env = gymnasium.make("highway-fast-v0")
    env.reset(seed=0)
    inner = env.unwrapped
    frames = inner.config["simulation_frequency"] // inner.config["policy_frequency"]

    def work() -> int:
        updates = frames * len(inner.road.vehicles)
        if any(env.step(1)[2:4]):  # 1 keeps the lane and the speed
            env.reset()
        return updates

    return work


def pool() -> Callable[[], int]:
    envs = envpool.make_gymnasium(
        "HighwayFast-v0", num_envs=POOL, num_threads=torch.get_num_threads()
    )
    envs.reset()
    config, actions = envs.config, np.ones(POOL, np.int32)
    frames = config["simulation_frequency"] // config["policy_frequency"]

    def work() -> int:
        # The call after an episode's end only resets that environment.
        moved = np.count_nonzero(envs.step(actions)[4]["elapsed_step"])
        return moved * frames * (config["vehicles_count"] + 1)

    return work


def main() -> None:
    maps, words = arguments(sys.argv[1:])
    words += [f"task.map={path}" for path in maps]
    experiment = experiment_of("experiment=carl", "task.towns=4", *words)
    task = experiment.make_task(use_machine(experiment.device, experiment.threads))
    assert isinstance(task, DrivingTask)
    town, roomy = task.trips.for_training(0, WORLDS), parallel_roads(ROADS)
    name, plain = town[0].road_map.name, "parallel roads"
    headline = f"{name}, 10 times the worlds"
    scenes = {
        name: Replay(task, town, WORLDS),
        headline: Replay(task, town, 10 * WORLDS),
        plain: Replay(task, roomy, WORLDS),
        f"{plain}, 10 times the vehicles": Replay(task, roomy, WORLDS, traffic=10),
        f"{plain}, 10 times the map": Replay(task, parallel_roads(10 * ROADS), WORLDS),
    }
    peers = {"highway-env, highway-fast-v0": highway(), "EnvPool, HighwayFast-v0": pool()}
    found = rates(scenes | peers, rounds=5, seconds=0.7)

    print(f"{'':<40} worlds  vehicles  car m/s  world steps/s  ms a step  times the cost")
    costs = {label: scene.worlds / found[label] for label, scene in scenes.items()}
    for label, scene in scenes.items():
        growth = costs[label] / costs[plain if label.startswith(plain) else name]
        print(
            f"{label:<40} {scene.worlds:>6} {scene.vehicles:>9.1f} {scene.speed:>8.1f} "
            f"{found[label]:>14,.0f} {1000 * costs[label]:>10.2f} {growth:>15.2f}"
        )
    ours = found[headline] * scenes[headline].vehicles
    print(f"\n{f'Realward, {name}':<40} {ours:>12,.0f} vehicle updates/s")
    for label in peers:
        ratio = ours / found[label]
        print(f"{label:<40} {found[label]:>12,.0f} vehicle updates/s; ours is {ratio:,.2f} times")


if __name__ == "__main__":
    main()
