"""A robot and a task from outside Realward: a servo tilts a beam to roll a ball to a target."""

import torch
from ball_beam_scene import beam_scene
from pydantic import PositiveFloat, PositiveInt

from realward import registry
from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_hardware.robots import Robot
from realward_sim.interfaces import (
    Component,
    Env,
    EnvSpec,
    Evaluation,
    Range,
    SceneLog,
    Step,
    TaskSettings,
    estimates,
    marks,
)
from realward_sim.returns import first_episodes

ROLLING = 5 / 7 * 9.81  # m/s² of a solid ball, per sine of the slope
SENSORS = Channel("ball", (1,), "m"), Channel("speed", (1,), "m/s"), Channel("target", (1,), "m")
# The robot lacks these, so only a critic may read them.
HIDDEN = Channel("slope", (1,), "rad"), Channel("lag", (1,), "s")


class Beam(Component):
    reach: PositiveFloat
    max_slope: PositiveFloat
    lag: Range[PositiveFloat]


class Balance(TaskSettings):
    rate_hz: PositiveFloat
    episode_steps: PositiveInt

    def build(self, robot, sim, device):
        if not isinstance(robot, Beam):
            raise InputError("This task needs robot=beam.")
        servo = Channel("servo", (1,), "rad", low=(-robot.max_slope,), high=(robot.max_slope,))
        described = Robot("beam", "beam", SENSORS, (servo,))
        spec = EnvSpec(described, self.rate_hz, SENSORS + HIDDEN, (servo,))
        return BalanceTask(self, robot, spec, device)


class BalanceTask:
    def __init__(self, settings, beam, spec, device):
        self.settings, self.beam, self.spec, self.device = settings, beam, spec, device

    def make_env(self, num_envs, seed):
        return Beams(self, num_envs, seed)

    def evaluate(self, controller, episodes, seed):
        env = self.make_env(episodes, seed)
        log = SceneLog(env)
        returns, steps = first_episodes(env, controller, log)
        kept = steps == self.settings.episode_steps
        metrics = {"mean_return": estimates.mean(returns), "survival_rate": estimates.rate(kept)}
        shortfalls = marks.at_least(metrics, "survival_rate", 0.8)
        return Evaluation(metrics, clips=log.clips(returns), shortfalls=shortfalls)


class Beams(Env):
    reward_names = ("near",)

    def __init__(self, task, num_envs, seed):
        self.task, self.spec, self.device, self.num_envs = task, task.spec, task.device, num_envs
        self.reward_weights = torch.ones(1, device=self.device)
        self.random = torch.Generator(self.device).manual_seed(seed)

    def _fresh(self):
        beam = self.task.beam
        draws = torch.rand(3, self.num_envs, 1, generator=self.random, device=self.device)
        ball, target = (draws[:2] - 0.5) * beam.reach
        lag, zero = beam.lag[0] + draws[2] * (beam.lag[1] - beam.lag[0]), torch.zeros_like(ball)
        at_rest = dict.fromkeys(("speed", "slope", "steps"), zero)
        return at_rest | {"ball": ball, "target": target, "lag": lag}

    def reset(self):
        self.worlds = self._fresh()
        return self.worlds

    def step(self, commands):
        old, seconds = self.worlds, 1 / self.spec.rate_hz
        slope = commands["servo"].lerp(old["slope"], torch.exp(-seconds / old["lag"]))
        speed = old["speed"] + seconds * ROLLING * slope.sin()
        ball = old["ball"] + seconds * speed
        new = old | {"ball": ball, "speed": speed, "slope": slope, "steps": old["steps"] + 1}
        near = torch.exp(-10 * (ball - old["target"]).abs()).nan_to_num()
        invalid, fell = ball.isnan(), ball.abs() > self.task.beam.reach
        late = (new["steps"] >= self.task.settings.episode_steps) & ~fell & ~invalid
        over = fell | late | invalid
        self.worlds = {name: fresh.where(over, new[name]) for name, fresh in self._fresh().items()}
        last = {name: value.nan_to_num() for name, value in new.items()}
        flags = fell[:, 0], late[:, 0], invalid[:, 0]
        return Step(self.worlds, near @ self.reward_weights, near, *flags, last)

    def scene(self, world=0):
        return beam_scene(self.task.beam.reach)

    def snapshot(self):
        return self.worlds

    def state_dict(self):
        return {"worlds": self.worlds, "random": self.random.get_state()}

    def load_state_dict(self, state):
        self.worlds = {name: value.to(self.device) for name, value in state["worlds"].items()}
        self.random.set_state(state["random"])


registry.register("robot", "beam", Beam)
registry.register("task", "balance", Balance)
