"""Scenes from the expert's driving, each labelled with what the expert would do in it."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from realward.experiment.settings import seed_for
from realward.families.car.tuning.settings import TuneSettings
from realward_hardware.channels import Array
from realward_hardware.vlm import anchors
from realward_hardware.vlm.question import SCENE_CHANNELS, Situation, situation
from realward_sim.driving.env import DrivingEnv
from realward_sim.driving.expert import Expert
from realward_sim.driving.task import DrivingTask

SCENES_PER_DRIVE, MAX_WORLDS = 8, 512
HALF_NOISE_SPEED = 8.0  # m/s; a steering error throws a fast car much further


@dataclass(frozen=True)
class Scenes:
    """What a model is shown in each scene, and what the expert did there."""

    situations: list[Situation]
    actions: Array  # (scenes, 2): m/s² and rad

    def __len__(self) -> int:
        return len(self.situations)

    def __getitem__(self, part: slice) -> "Scenes":
        return Scenes(self.situations[part], self.actions[part])

    @property
    def anchors(self) -> Array:
        """The anchor of each of the expert's actions."""
        return anchors.of_action(*self.actions.T)

    @property
    def contexts(self) -> Array:
        """The index of each scene's command and speed bin."""
        return np.array([anchors.context(seen.command, seen.speed) for seen in self.situations])


def collect(task: DrivingTask, settings: TuneSettings, *, held_out: bool) -> Scenes:
    """Scenes in random order. Held-out ones are from towns that training never draws."""
    count = settings.held_out_scenes if held_out else settings.scenes
    seed = seed_for("held-out scenes" if held_out else "tuning scenes", settings.seed)
    worlds = min(math.ceil(count / SCENES_PER_DRIVE), MAX_WORLDS)
    trips = (
        task.trips.for_scoring(worlds, seed) if held_out else task.trips.for_training(seed, worlds)
    )
    env = DrivingEnv(trips, task.car, task.driving, worlds, seed, task.device)
    steps = max(round(settings.drive_seconds * task.driving.rate_hz), math.ceil(count / worlds))
    rng = np.random.default_rng(seed)
    at_step, in_world = np.divmod(rng.choice(steps * worlds, count, replace=False), worlds)

    expert, noise = Expert(task.car), settings.action_noise
    memory = math.exp(-1 / (noise.seconds * task.driving.rate_hz))
    drift, observation = rng.normal(size=(2, worlds, 1)), env.reset()
    situations, actions = {}, np.zeros((count, 2))
    for step in range(steps):
        wanted = expert.act(observation)
        for index in np.flatnonzero(at_step == step).tolist():
            world = in_world[index]
            scene = {name: observation[name][world].cpu().numpy() for name in SCENE_CHANNELS}
            situations[index] = situation(scene, settings.picture_size)
            actions[index] = [float(wanted[channel.name][world]) for channel in env.spec.actions]
        drift = memory * drift + math.sqrt(1 - memory**2) * rng.normal(size=drift.shape)
        along, across = torch.tensor(drift, dtype=torch.float32, device=task.device)
        across = across / (1 + (observation["speed"] / HALF_NOISE_SPEED) ** 2)
        commands = {
            "acceleration": wanted["acceleration"] + noise.acceleration * along,
            "steering_angle": wanted["steering_angle"] + noise.steering_angle * across,
        }
        observation = env.step(commands).observation
    return Scenes([situations[index] for index in range(count)], actions)
