"""The driving environment's contract, handing vehicles over, and the bird's-eye picture."""

import hashlib
import math
import sys

import numpy as np
import pytest
import torch
import warp as wp

from car_helpers import CAR, driving
from driving_scenes import LIGHT, QUIET, STOP_SIGN, body, put, records, street, trip
from helpers import CPU
from realward_hardware.errors import InputError
from realward_hardware.roads.road_map import GREEN, RED, YELLOW
from realward_sim.driving import kernels, raster, state
from realward_sim.driving.env import DrivingEnv
from realward_sim.driving.expert import Expert
from realward_sim.driving.external_ego import ExternalEgoWorld
from realward_sim.driving.trips import Trips
from realward_sim.engines.warp_engine import warp_device

PICTURE = {"pixels": 64, "pixels_per_metre": 1.0, "behind": 0.25}  # the car is at row 48, column 32
TOWNS = {"towns": 2, "routes_per_town": 3, "route_length": 200}


def make(count=24, seed=0, device=CPU, trips=None, **changes):
    settings = driving(**TOWNS | changes)
    trips = trips or Trips(settings).for_training(0, count)
    env = DrivingEnv(trips, CAR, settings, count, seed, device)
    return env, env.reset()


def orders(count, acceleration=0.0, steering=0.0, device=CPU):
    values = {"acceleration": acceleration, "steering_angle": steering}
    return {name: torch.full((count, 1), value, device=device) for name, value in values.items()}


def rolled(env, steps):
    """Everything that careless steering leads to, as a digest."""
    random, parts = torch.Generator().manual_seed(0), []
    for _ in range(steps):
        noise = torch.randn(2, env.num_envs, 1, generator=random)
        step = env.step({"acceleration": 2 + noise[0], "steering_angle": 0.1 * noise[1]})
        found = [step.reward, step.terminated, step.truncated, step.invalid]
        found += [*step.observation.values(), *step.final_observation.values()]
        parts += [part.flatten().numpy().tobytes() for part in found]
    return hashlib.sha256(b"".join(parts)).hexdigest()


def test_steps_keep_the_contract():
    env, observation = make(episode_seconds=6)
    assert {name: (v.shape[1:], str(v.dtype)) for name, v in observation.items()} == {
        c.name: (c.shape, f"torch.{c.dtype}") for c in env.spec.observations
    }
    age, endings = torch.zeros(24), torch.zeros(2)
    for _ in range(150):
        step = env.step(orders(24, 1.5, 0.02))
        age += 1
        assert not (step.invalid | step.terminated & step.truncated).any()
        assert torch.equal(step.reward, step.reward_terms @ env.reward_weights)
        ended = step.terminated | step.truncated
        assert ended[age == 60].all()
        for name, value in step.observation.items():
            assert value.isfinite().all()
            assert torch.equal(value[~ended], step.final_observation[name][~ended])
        changed = (step.observation["route"] != step.final_observation["route"]).flatten(1)
        assert torch.equal(changed.any(dim=1), ended)
        for name in ("lanes", "actors", "signals"):
            assert not step.observation[name][~step.observation[f"{name}_mask"]].any()
        endings += torch.stack([step.terminated, step.truncated]).sum(dim=1)
        age[ended] = 0
    assert endings.min() >= 5


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("name", ["acceleration", "steering_angle"])
def test_a_command_that_is_not_finite_makes_its_world_invalid_and_nothing_else(name, value):
    env, _ = make(3, episode_seconds=0.1)
    commands = orders(3)
    commands[name][1] = value
    step = env.step(commands)
    assert step.invalid.tolist() == [False, True, False]
    assert (step.terminated | step.truncated).tolist() == [True, False, True]
    tensors = [step.reward, *step.observation.values(), *step.final_observation.values()]
    assert all(tensor.isfinite().all() for tensor in tensors + list(step.metrics.values()))
    assert not env.step(orders(3)).invalid.any()


def test_commands_past_the_limits_act_as_the_limits():
    steps = [make(4)[0].step(orders(4, *pair)) for pair in ((3.0, -0.7), (1e30, -1e30))]
    assert torch.equal(steps[0].observation["standing"], steps[1].observation["standing"])


def test_a_restored_state_continues_exactly():
    env, other = make(episode_seconds=3)[0], make(seed=5, episode_seconds=3)[0]
    rolled(env, 20)
    saved = env.state_dict()
    expected = rolled(env, 40)
    other.load_state_dict(saved)
    assert rolled(other, 40) == expected


def test_results_follow_the_seed_and_not_the_thread_count():
    found = []
    for threads, seed in ((1, 0), (2, 0), (1, 1)):
        torch.set_num_threads(threads)
        found.append(
            rolled(make(seed=seed, episode_seconds=2, raster=PICTURE | {"pixels": 16})[0], 25)
        )
    assert found[0] == found[1] != found[2]


def test_scoring_uses_towns_that_training_never_sees():
    trips = Trips(driving(**TOWNS))
    towns = [
        {trip.road_map.name for trip in found}
        for found in (trips.for_training(0, 2), trips.for_scoring(3, 0))
    ]
    assert [len(names) for names in towns] == [2, 2]
    assert not towns[0] & towns[1]


def test_no_episode_starts_where_a_red_light_cannot_be_stopped_for():
    env, _ = make(600, trips=[trip(street(sign=LIGHT), (70, -2), (130, -2))], **QUIET)
    for _ in range(30):
        assert not env.step(orders(600, -4.0)).metrics["red_light"].any()


def test_noise_stays_within_its_bounds():
    noise = {"speed": 0.5, "actor_position": 1.0, "actor_velocity": 2.0, "actor_size": 0.25}
    seen = [make(64, noise=levels)[1] for levels in (noise, QUIET["noise"])]
    errors = (seen[0]["actors"] - seen[1]["actors"]).abs().amax(dim=(0, 1))
    assert errors[2:].tolist() == pytest.approx([0, 2, 2, 0.25, 0.25, 0], rel=0.02)
    assert 0.9 < errors[:2].min() < errors[:2].max() < math.sqrt(2)
    assert 0.4 < (seen[0]["speed"] - seen[1]["speed"]).abs().max() <= 0.5


class Holding:
    """Gives one command to every vehicle, and notes what it was shown."""

    def __init__(self, *command):
        self.command, self.forgotten = command, []

    def start(self, num_envs):
        self.count = num_envs

    def forget(self, worlds):
        self.forgotten.append(worlds.tolist())

    def act(self, observation):
        self.seen = {name: value.clone() for name, value in observation.items()}
        return orders(self.count, *self.command)


def two_vehicles(controller, vehicles=(1,), sign=None):
    """The car stands far off. Vehicle 1 is 20 m behind vehicle 0."""
    trips = [trip(street(sign=sign), (590, 2), (500, 2))]
    changes = QUIET | {"vehicles": 2, "traffic_radius": 2000, "episode_seconds": 1e5}
    env, _ = make(2, trips=trips, **changes)
    env.hand_over(vehicles, controller)
    put(env.worlds, 1, 60, -2, speed=5.0)
    put(env.worlds, 2, 40, -2, speed=4.0)
    return env


def test_a_handed_over_vehicle_sees_from_its_own_seat_and_obeys():
    env = two_vehicles(controller := Holding(-2.0), sign=STOP_SIGN)
    env.step(orders(2, -3.0))
    seen = {name: value[1] for name, value in controller.seen.items()}
    assert seen["speed"].item() == 4
    assert seen["actors"][0].tolist() == pytest.approx([20, 0, 0, 5, 0, 4, 2, 0], abs=1e-3)
    assert seen["route"][10, :3].tolist() == pytest.approx([20, 0, 0], abs=1e-3)
    assert seen["signals"][0].tolist() == pytest.approx([60, 0, 0, 0, 1], abs=1e-3)
    for _ in range(35):
        env.step(orders(2, -3.0))
    speeds = records(env.worlds)["speed"]
    assert (speeds[:, 1] > 2).all()
    assert not speeds[:, 2].any()
    assert not env.can_save_state


def test_a_controller_forgets_a_vehicle_that_is_replaced():
    env = two_vehicles(controller := Holding(0.0), vehicles=(1, 0))
    for step in range(3):
        records(env.worlds)["serial"][1, 1] += step == 2
        env.step(orders(2, -3.0))
    assert controller.forgotten == [[True] * 4, [False] * 4, [False, False, False, True]]


def test_the_expert_can_drive_all_of_the_traffic():
    env, observation = make(4, vehicles=8, episode_seconds=1e5, hazards=QUIET["hazards"])
    env.hand_over(range(8), Expert(CAR))
    for _ in range(100):
        observation = env.step(Expert(CAR).act(observation)).observation
    vehicles = records(env.worlds)[:, 1:9]
    assert (vehicles["driver"] == state.POLICY).all()
    assert vehicles["speed"].mean() > 3
    assert np.median(np.abs(vehicles["offset"])) < 0.2


def test_a_handed_over_command_that_is_not_finite_makes_the_world_invalid():
    assert two_vehicles(Holding(math.nan)).step(orders(2)).invalid.all()


@pytest.mark.parametrize("vehicles", [[], [0, 0], [2], [-1]])
def test_only_vehicles_that_exist_are_handed_over(vehicles):
    with pytest.raises(InputError, match="distinct numbers below 2"):
        two_vehicles(Holding(), vehicles)


def picture(sign, car, others=(), light=GREEN):
    route = trip(street(sign=sign), (80, -2), (110.5, -2))
    ego_world = ExternalEgoWorld(route, CAR, driving(**QUIET, raster=PICTURE), 0, own_traffic=False)
    layers = ego_world.begin(car, others, [light])["birds_eye"][0].numpy()
    return dict(zip(raster.LAYERS, layers, strict=True))


def extent(layer):
    """The first and last row, then the first and last column, that are painted."""
    rows, columns = np.nonzero(layer)
    return [rows.min(), rows.max(), columns.min(), columns.max()]


def test_the_picture_has_ahead_at_the_top_and_left_on_the_left():
    others = [
        body(110, 2, size=(6, 2)),
        body(75, -9, size=(2, 2), is_pedestrian=True),
        body(90, -20, z=6),
    ]
    layers = picture(LIGHT, body(80, -2), others)
    assert extent(layers["road"]) == [0, 63, 26, 33]
    assert extent(layers["route"])[:2] == [17, 48]
    assert extent(layers["vehicles"]) == [15, 20, 27, 28]
    assert extent(layers["pedestrians"]) == [52, 53, 38, 39]
    assert extent(layers["lights"]) == [27, 28, 30, 33]
    assert extent(layers["lane_marks"]) == [0, 63, 25, 34]
    assert not layers["stop_signs"].any()


def test_the_picture_turns_with_the_car():
    layers = picture(STOP_SIGN, body(80, -2, heading=math.pi / 2), [body(110, 2, size=(6, 2))])
    assert extent(layers["road"]) == [42, 49, 0, 63]
    assert extent(layers["vehicles"]) == [43, 44, 59, 63]
    assert extent(layers["stop_signs"])[:2] == [46, 49]
    assert not layers["lights"].any()


@pytest.mark.parametrize(("light", "shade"), [(GREEN, 80), (YELLOW, 170), (RED, 255)])
def test_shades_tell_lights_and_speeds(light, shade):
    layers = picture(LIGHT, body(80, -2), [body(90, 2.5, 10.0, size=(4, 2))], light)
    assert layers["lights"].max() == shade
    assert layers["vehicles"].max() == 127 + 45  # 128 * 12.67 / 36
    assert extent(layers["vehicles"])[:2] == [26, 39]  # a second's travel before its nose


def test_an_ending_gives_the_old_episodes_last_picture_and_the_new_ones_first():
    ending, lasting = (make(1, raster=PICTURE, episode_seconds=s)[0] for s in (0.2, 9))
    for _ in range(2):
        step, unbroken = ending.step(orders(1)), lasting.step(orders(1))
    assert step.truncated.item()
    assert torch.equal(step.final_observation["birds_eye"], unbroken.observation["birds_eye"])
    assert not torch.equal(step.observation["birds_eye"], unbroken.observation["birds_eye"])
    assert torch.equal(step.observation["birds_eye"], lasting.reset()["birds_eye"])


@pytest.mark.gpu
def test_cuda_agrees_with_the_cpu():
    found = []
    for device in (CPU, torch.device("cuda", 0)):
        env, _ = make(64, device=device, raster=PICTURE)
        for _ in range(10):
            step = env.step(orders(64, 1.0, device=device))
        found.append({name: value.cpu().float() for name, value in step.observation.items()})
    # Rounding can tip a choice, such as where a vehicle fits, and then that world is another.
    for name in ("route", "actors", "signals", "standing"):
        errors = (found[0][name] - found[1][name]).abs().flatten(1).amax(dim=1)
        assert (errors < 0.01).float().mean() > 0.8, name
    assert (found[0]["birds_eye"] == found[1]["birds_eye"]).float().mean() > 0.99


@pytest.mark.parametrize(("module", "kernel"), [(kernels, "step_worlds"), (raster, "paint_worlds")])
@pytest.mark.slow
def test_the_kernels_compile_for_cuda(module, kernel, tmp_path):
    if sys.platform == "darwin":
        pytest.skip("Warp has no CUDA compiler on macOS")
    warp_device(CPU)
    wp.compile_aot_module(module, arch=80, module_dir=tmp_path, use_ptx=True)
    (ptx,) = tmp_path.rglob("*.ptx")
    assert f".entry {kernel}" in ptx.read_text()
