"""Twins with parameters drawn at random, each of which records a log for `realward identify`.

A lively log is made to be fitted. A `gentle` one is what a user has without trying: a shipped
policy's ordinary mission, or, for joints, the small chirp that `realward-excite` plays by default.
"""

import contextlib
import io
import math
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np

from realward.artifacts import results
from realward.experiment import composition
from realward.experiment.keys import Keys
from realward.experiment.settings import typed
from realward.rehearsal.ros import RECORDING
from realward.workflows import rehearse
from realward_hardware.drivers.so101.driver import So101Driver
from realward_hardware.tools.chirp import GENTLE_SCALE
from realward_sim.arm.twin.so101 import PERIOD
from realward_sim.driving.settings import CarSettings
from realward_sim.driving.twin.car import CarTwinSettings
from realward_sim.quadrotor.twin.airframes import AIRFRAMES

CAR_COLUMNS = """
time: {columns: t, unit: s}
speed: {columns: v, unit: m/s}
yaw_rate: {columns: r, unit: rad/s}
acceleration: {columns: pedal, unit: m/s^2}
steering_angle: {columns: wheel, unit: rad}
"""
WHEEL_SENSOR = "wheel_angle: {columns: angle, unit: rad}\n"


@dataclass(frozen=True)
class Drawn:
    truth: dict[str, float]
    control_step: float  # s
    words: list[str]  # for identify


def keys(values: dict[str, object], prefix: str = "twin.") -> list[str]:
    return [f"{prefix}{key}={value}".replace(" ", "") for key, value in values.items()]


def rehearsed(folder: Path, *words: str) -> Path:
    """Without a verdict or a report: a robot that misses its marks has still made a log."""
    with mock.patch.object(results, "finish"), contextlib.redirect_stdout(io.StringIO()):
        rehearse.run(rehearse.parse(Keys.parse([*words, f"out={folder}"])))
    return folder


def crazyflie(random: np.random.Generator, folder: Path, gentle: bool = False) -> Drawn:
    """The pretrained policy flies six laps of its figure-eight."""
    if gentle:
        return _ordinary_flight(random, folder)
    airframe, between = str(random.choice(list(AIRFRAMES))), random.uniform
    mass, arm, roll = between(0.026, 0.034), between(0.027, 0.034), between(9e-6, 17e-6)
    inertia = [roll, roll * between(0.95, 1.1), roll * between(1.5, 1.9)]
    torque, lag = between(0.005, 0.02), between(0.03, 0.12)
    same = {"lag_up": lag, "lag_down": lag * between(1, 2), "max_thrust": between(0.115, 0.145)}
    beyond = {"delay": round(between(0, 0.02), 3), "drag": between(0.1, 0.5)}
    frame = {"mass": mass, "arm": arm, "inertia": inertia, "torque_per_thrust": torque}
    words = [*keys(frame | same, "twin.changes."), *keys(beyond | {"airframe": airframe})]
    words.append("twin.air_density=0")  # or its drag would have no one true value
    rehearsed(folder, "policy=crazyflie", "record=true", "mission.laps=6", *words)
    levers = zip(("roll", "pitch", "yaw"), (arm, arm, torque), inertia, strict=True)
    truth = {f"torque_per_inertia_{axis}": lever / moment for axis, lever, moment in levers}
    truth |= same | beyond | {"thrust_per_mass": 1 / mass, "drag_axial": beyond["drag"]}
    return Drawn(truth, 0.01, [f"log={folder / RECORDING}"])


def _ordinary_flight(random: np.random.Generator, folder: Path) -> Drawn:
    """Two laps or three, no faster than by default, on a published airframe with another mass.

    It flies in air, whose drag is not linear and so has no one true value.
    """
    airframe = str(random.choice(["rl_tools", *AIRFRAMES]))  # the default one twice as often
    frame, delay = AIRFRAMES[airframe], round(random.uniform(0.002, 0.014), 3)
    mass = frame.mass * random.uniform(0.95, 1.1)
    words = keys({"airframe": airframe, "changes.mass": mass, "delay": delay})
    words += keys({"laps": random.integers(2, 4), "period": random.uniform(5.5, 8)}, "mission.")
    rehearsed(folder, "policy=crazyflie", "record=true", f"seed={random.integers(10**6)}", *words)
    levers = (frame.arm, frame.arm, frame.torque_per_thrust)
    truth = {
        f"torque_per_inertia_{axis}": lever / moment
        for axis, lever, moment in zip(("roll", "pitch", "yaw"), levers, frame.inertia, strict=True)
    }
    truth |= {"lag_up": frame.lag_up, "lag_down": frame.lag_down, "delay": delay}
    truth |= {"max_thrust": sum(frame.thrust_curve), "thrust_per_mass": 1 / mass}
    return Drawn(truth, 0.01, [f"log={folder / RECORDING}"])


def _chirped(
    random: np.random.Generator,
    folder: Path,
    gentle: bool,
    friction: float,
    armature: float,
    *words: str,
) -> dict[str, float]:
    joints = {"stiffness_gain": random.uniform(0.6, 1.4), "damping_gain": random.uniform(0.6, 1.8)}
    joints["friction"] = friction * random.uniform(0.5, 2)
    joints["armature"] = armature * random.uniform(0.6, 2)
    delay = {"delay": 0.002 * int(random.integers(0, 21))}
    words = (*words, *keys(joints, "twin.joints."), *keys(delay))
    rehearsed(
        folder,
        "mission=chirp",
        f"mission.scale={GENTLE_SCALE if gentle else 1}",
        "record=true",
        *words,
    )
    return joints | delay


def go2(random: np.random.Generator, folder: Path, gentle: bool = False) -> Drawn:
    words = ("policy=go2", "twin.hanging=true", "twin.joint_damping=0")
    truth = _chirped(random, folder, gentle, 0.3, 0.012, *words)
    return Drawn(truth, 0.02, [f"log={folder / RECORDING}"])


def so101(random: np.random.Generator, folder: Path, gentle: bool = False) -> Drawn:
    """The log's delay is the twin's, in whole steps of its servos, and a tick of the driver."""
    truth = _chirped(random, folder, gentle, 0.06, 0.028, "policy=so101")
    truth["delay"] = round(truth["delay"] / PERIOD) * PERIOD + 1 / So101Driver.rate_hz
    return Drawn(truth, 1 / 30, [f"log={folder / RECORDING}"])


def car(
    random: np.random.Generator,
    folder: Path,
    gentle: bool = False,
    seconds: float = 120.0,
    sensed: bool = True,
) -> Drawn:
    """A slalom of changing pitch, between 2 and 12 m/s, with bursts of each pedal.

    `sensed` adds a sensor on the front wheels, with 2 mrad of noise.
    """
    between = random.uniform
    truth = {"wheelbase": between(2.4, 3.2), "steering_gain": between(0.75, 1.15)}
    truth |= {"steering_offset": between(0.005, 0.03) * int(random.choice([-1, 1]))}
    truth["steering_lag"] = between(0.08, 0.3)
    truth |= {"delay": 0.01 * int(random.integers(0, 11)), "acceleration_gain": between(0.7, 1.2)}
    truth |= {"max_acceleration": between(1.0, 1.6), "max_braking": between(2.0, 3.0)}
    lag = between(0.1, 0.4)
    changes = keys(truth | {"pedal_lag": lag, "payload": 0})
    truth["acceleration_lag"] = lag
    for part in ("gain", "offset"):
        truth[f"curvature_{part}"] = truth[f"steering_{part}"] / truth["wheelbase"]
    if gentle:
        words = ["mission.obstacles=boxes", "mission.episodes=2", f"seed={random.integers(10**6)}"]
        rehearsed(folder, "policy=carl", "record=true", *words, *changes)
        return Drawn(truth, 0.1, [f"log={folder / RECORDING}"])
    words = ["policy=carl", "mission=chirp", "twin=car/mujoco", *changes]
    robot = typed(
        CarSettings, composition.compose("train", Keys.parse(["experiment=carl"]))["robot"]
    )
    settings = typed(CarTwinSettings, composition.compose("rehearse", Keys.parse(words))["twin"])
    twin, rows, pedal, wanted, phase = settings.build(robot, 0), [], 0.0, 1.0, 0.0
    for tick in range(round(seconds * 50)):
        seen = twin.sense()
        speed = math.hypot(*seen["linear_velocity"][:2])
        wanted = 1.0 if speed < 2.5 else -1.0 if speed > 11 else wanted
        if tick % 40 == 0 or pedal * wanted < 0:
            pedal = wanted * between(0.2, 2.4 if wanted > 0 else 4.5)
        if tick % 5 == 0:
            phase += 0.1 * (2.5 + 1.8 * math.sin(tick / 400))
            wheel = min(0.5, 7 / max(speed, 1) ** 2) * math.sin(phase)
        angle = twin.wheel_angle + random.normal(0, 0.002)
        rows.append([twin.time, speed, seen["angular_velocity"][2], pedal, wheel, angle])
        twin.advance({"acceleration": np.array([pedal]), "steering_angle": np.array([wheel])}, 0.02)
    folder.mkdir()
    np.savetxt(folder / "log.csv", rows, "%.6f", ",", header="t,v,r,pedal,wheel,angle", comments="")
    (folder / "columns.yaml").write_text(CAR_COLUMNS + WHEEL_SENSOR * sensed)
    return Drawn(truth, 0.1, [f"log={folder}/log.csv", f"columns={folder}/columns.yaml"])


ROBOTS = {"crazyflie": crazyflie, "go2": go2, "so101": so101, "car": car}
