"""Fine-tunes a quadrotor's sequence policy by gradients through the flight, as `crazyflie_srl` was.

    python benchmarks/steady_sequences.py RUN OUT [UPDATES]

SRL's critics expect feedback on every step, so they favour gains that oscillate between slow
observations. A gradient through whole open-loop runs sees that oscillation. The airframes come from
the run's own ranges; the model here is a coarse, differentiable one, and scores nothing.
"""

import sys
from pathlib import Path

import torch
from torch import Tensor
from torch.linalg import cross

from realward.artifacts import checkpoints, sources
from realward_hardware.robots.quadrotor import GRAVITY, ROTOR_X, ROTOR_Y, ROTOR_YAW

WORLDS, DECISIONS, RATE, STEP = 192, 14, 1.5e-3, 0.01  # a window of 1.4 s, in steps of 0.01 s
QUICK_SHARE = 0.2  # of worlds have rotors with hardly any lag, which uniform draws seldom give
MIXER = torch.tensor([ROTOR_Y, [-x for x in ROTOR_X], ROTOR_YAW]).T
UP = torch.tensor([0.0, 0.0, 1.0])
Worlds = dict[str, Tensor]


def uniform(low: float, high: float, width: int = 1) -> Tensor:
    return low + (high - low) * torch.rand(WORLDS, width)


def draw(robot: object, state_size: int) -> Worlds:
    """New airframes and paths, each with a disturbed start."""
    names = "mass arm torque_per_thrust max_thrust idle_share linear_share lag_up lag_down delay"
    w = {name: uniform(*getattr(robot, name)) for name in (*names.split(), "drag")}
    slowness = torch.where(uniform(0, 1) < QUICK_SHARE, 0.05, 1.0)
    w["lag_up"], w["lag_down"] = (
        slowness * w["lag_up"],
        slowness * w["lag_down"].maximum(w["lag_up"]),
    )
    ratios = [uniform(1, 1), uniform(*robot.inertia_y_over_x), uniform(*robot.inertia_z_over_x)]
    w["inertia"] = uniform(*robot.inertia_xy) * torch.cat(ratios, 1)
    w["gain"] = uniform(*robot.thrust_gain) * uniform(*robot.rotor_gain, 4)
    w["force"], w["torque"] = 0.007 * torch.randn(WORLDS, 3), 2.6e-5 * torch.randn(WORLDS, 3)
    w["frequency"], w["phase"] = uniform(0.5, 2.6, 3), uniform(0, 7, 3)
    peak = uniform(0, 1, 3) * torch.tensor([3.2, 3.2, 1.0]) * (uniform(0, 1) > 0.3)
    w["amplitude"] = (peak / w["frequency"] ** 2).minimum(1.6 / w["frequency"])
    target, rough = target_of(w), uniform(0, 1).sqrt()
    w["position"] = target["target_position"] + rough * uniform(-0.3, 0.3, 3)
    w["velocity"] = target["target_velocity"] + rough * uniform(-0.6, 0.6, 3)
    tilt = rough * uniform(-1, 1, 3) * torch.tensor([0.4, 0.4, 0.7])
    tilt[:, 2:] += uniform(-1, 1) ** 5 * 4  # now and then it faces far from its heading
    w["turn"] = torch.nn.functional.normalize(torch.cat([uniform(1, 1), tilt], 1))
    w["spin"], w["speed"] = rough * uniform(-1, 1, 3), uniform(0.35, 0.8).repeat(1, 4)
    w["earlier"], w["earliest"] = w["speed"], w["speed"]
    return w | {"state": torch.zeros(WORLDS, state_size)}


def target_of(w: Worlds) -> Worlds:
    place = w["amplitude"] * w["phase"].sin()
    return {
        "target_position": place,
        "target_velocity": w["amplitude"] * w["frequency"] * w["phase"].cos(),
        "target_acceleration": -place * w["frequency"] ** 2,
    }


def play(w: Worlds, thrusts: Tensor) -> Tensor:
    """Flies (worlds, steps, 4) commands in N, and returns each world's cost."""
    idle, linear = w["idle_share"], w["linear_share"]
    square, late = 1 - idle - linear, w["delay"] / STEP
    shares = thrusts.transpose(0, 1) * w["gain"] / w["max_thrust"]
    root = (linear**2 - 4 * square * (idle - shares)).clamp(min=1e-3).sqrt()
    wanted = ((root - linear) / (2 * square)).clamp(0, 1)
    sent = torch.cat([w["earliest"][None], w["earlier"][None], wanted])
    arrived = sent[2:].lerp(sent[1:-1], late.clamp(max=1)).lerp(sent[:-2], (late - 1).clamp(min=0))
    w["earliest"], w["earlier"] = sent[-2], sent[-1]
    rising, falling = (1 - (-STEP / w[lag].clamp(min=1e-4)).exp() for lag in ("lag_up", "lag_down"))
    levers = torch.cat([w["arm"], w["arm"], w["torque_per_thrust"]], 1)
    spins = []
    for goal in arrived:
        w["speed"] = w["speed"].lerp(goal, torch.where(goal > w["speed"], rising, falling))
        thrust = w["max_thrust"] * (idle + w["speed"] * (linear + square * w["speed"]))
        spin, real, axis = w["spin"], w["turn"][:, :1], w["turn"][:, 1:]
        torque = thrust @ MIXER * levers + w["torque"] - cross(spin, w["inertia"] * spin)
        w["spin"] = spin + STEP * torque / w["inertia"]
        half = (spin + w["spin"]) * (STEP / 4)
        change = [-(axis * half).sum(1, keepdim=True), real * half + cross(axis, half)]
        w["turn"] = torch.nn.functional.normalize(w["turn"] + torch.cat(change, 1))
        twice = 2 * cross(axis, UP.expand_as(axis))
        force = (UP + real * twice + cross(axis, twice)) * thrust.sum(1, keepdim=True) + w["force"]
        push = force / w["mass"] - GRAVITY * UP - w["drag"] * w["velocity"]
        w["velocity"] = w["velocity"] + STEP * push
        w["position"] = w["position"] + STEP * w["velocity"]
        spins.append(w["spin"])
    w["phase"] = w["phase"] + STEP * len(arrived) * w["frequency"]
    target = target_of(w)
    return (
        size(w["position"] - target["target_position"], 0.02)
        + 0.15 * size(w["velocity"] - target["target_velocity"], 0.1)
        + 0.03 * size(torch.stack(spins), 1.0).mean(0)
        + 0.5 * w["turn"][:, 3] ** 2
    )


def size(vectors: Tensor, soft: float) -> Tensor:
    return (vectors.square().sum(-1) + soft**2).sqrt()


def observed(w: Worlds) -> Worlds:
    noises = {"position": 0.002, "velocity": 0.01, "turn": 0.0015, "spin": 0.02}
    seen = [w[name] + noise * torch.randn_like(w[name]) for name, noise in noises.items()]
    names = "position", "linear_velocity", "orientation", "angular_velocity"
    return dict(zip(names, seen, strict=True)) | target_of(w)


def bounded(gradient: Tensor) -> Tensor:
    """A tumbling world's gradient explodes, and would drown all the others."""
    norms = gradient.flatten(1).norm(dim=1).nan_to_num(torch.inf)
    return (
        gradient.nan_to_num() * (3 * norms.median() / (norms + 1e-12)).clamp(max=1)[:, None, None]
    )


def main(run: str, out: str, updates: int = 350) -> None:
    torch.manual_seed(0)
    source = sources.find_policy(run)
    policy, robot = source.content, source.experiment.robot
    steps, worlds = policy.decision_steps, draw(robot, policy.state_size)
    optimiser = torch.optim.Adam(policy.network.parameters(), betas=(0.8, 0.97))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, RATE, updates, pct_start=0.1, cycle_momentum=False
    )
    for update in range(updates):
        cost = torch.zeros(WORLDS)
        for _ in range(DECISIONS):
            chunks, worlds["state"] = policy.plan(observed(worlds), worlds["state"], steps, steps)
            chunks["rotor_thrust"].register_hook(bounded)
            cost = cost + play(worlds, chunks["rotor_thrust"]) / DECISIONS
        optimiser.zero_grad()
        cost.mean().backward()
        torch.nn.utils.clip_grad_norm_(policy.network.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.step()
        schedule.step()
        lost = ~(size(worlds["position"] - target_of(worlds)["target_position"], 0) < 0.8)
        again, fresh = lost[:, None] | (uniform(0, 1) < 0.35), draw(robot, policy.state_size)
        worlds = {name: torch.where(again, fresh[name], worlds[name].detach()) for name in fresh}
        if update % 50 == 0:
            print(f"{update}: cost {cost.mean():.3f}, {lost.float().mean():.1%} lost", flush=True)
    latest = sources.latest_checkpoint(Path(run))
    state = checkpoints.load(latest)
    state["learner"]["policy"] = policy.state_dict()
    Path(out).mkdir(parents=True)
    checkpoints.save(Path(out, checkpoints.FOLDER, latest.name), state)


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:]))
