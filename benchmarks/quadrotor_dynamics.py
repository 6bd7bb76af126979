"""Bare quadrotor dynamics against the l2f package: one 10 ms RK4 step with rotor lag.

Needs the bench extra. Takes overrides such as device=cuda or threads=1.
"""

import sys
from collections.abc import Callable

import l2f
import numpy as np
import torch
from timing import experiment_of, rates, show

from realward.experiment.settings import Experiment, use_machine
from realward_sim.engines.warp_engine import Records, WorldKernel
from realward_sim.interfaces import Tensors, native
from realward_sim.interfaces.fusion.routine import Routine
from realward_sim.quadrotor import dynamics
from realward_sim.quadrotor.columns import VEHICLE, Columns
from realward_sim.quadrotor.env import QuadrotorEnv
from realward_sim.quadrotor.flight import Vehicle

WORLDS = 8192  # l2f's largest batch
SECONDS = 0.01
STEPS = 100  # between restarts, so that both fly ordinary states


def ours(experiment: Experiment, device: torch.device) -> Callable[[], int]:
    env = experiment.make_task(device).make_env(WORLDS, seed=0)
    assert isinstance(env, QuadrotorEnv)
    env.reset()
    speeds = native.by_column(WORLDS, 4, device).uniform_(0.6, 0.7)
    if native.runs_on(device):
        vehicles = Columns(VEHICLE, WORLDS, device)
        given = {name: vehicles[name] for name in VEHICLE} | {"wanted": speeds}
        step = Routine(advance, given).bind(given, given)
    else:
        vehicles = Records(dynamics.Vehicle, WORLDS, device)
        arguments = vehicles, speeds.contiguous(), SECONDS
        step = WorldKernel(dynamics.step_dynamics, WORLDS, device, arguments)

    def work() -> int:
        vehicles.words.copy_(env.worlds["vehicle"])
        for _ in range(STEPS):
            step()
        assert vehicles.words[0].isfinite().all()  # also waits for a GPU
        return STEPS * WORLDS

    return work


def advance(given: Tensors) -> Tensors:
    vehicle = Vehicle(given["airframe"], given["force"], given["torque"])
    seconds = torch.full_like(given["body"][:, :1], SECONDS)
    body, speed = vehicle.advance(given["body"], given["rotor_speed"], given["wanted"], seconds)
    return {"body": body, "rotor_speed": speed}


def theirs(worlds: int) -> Callable[[], int]:
    vector = getattr(l2f, f"vector{worlds}")
    device, rng, env = l2f.Device(), vector.VectorRng(), vector.VectorEnvironment()
    parameters, start = vector.VectorParameters(), vector.VectorState()
    vector.initialize_rng(device, rng, 0)
    vector.initialize_environment(device, env)
    vector.sample_initial_parameters(device, env, parameters, rng)
    vector.sample_initial_state(device, env, parameters, start, rng)
    action = np.random.default_rng(0).uniform(0.2, 0.4, (worlds, 4)).astype(np.float32)
    spare = vector.VectorState(), vector.VectorState()

    def work() -> int:
        state = start
        for index in range(STEPS):
            vector.step(device, env, parameters, state, action, spare[index % 2], rng)
            state = spare[index % 2]
        return STEPS * worlds

    return work


def main() -> None:
    experiment = experiment_of("experiment=quadrotor_l2f", *sys.argv[1:])
    device = use_machine(experiment.device, experiment.threads)
    peers = {f"l2f, {worlds} worlds": theirs(worlds) for worlds in (128, 1024, WORLDS)}
    found = rates({f"Realward, {WORLDS} worlds": ours(experiment, device), **peers})
    show(found, peer=max(peers, key=found.__getitem__))


if __name__ == "__main__":
    main()
