"""What must hold before a Crazyflie takes off: its options, its firmware, and how it stands."""

from collections.abc import Iterator, Mapping

import numpy as np

from realward_hardware.channels import Values
from realward_hardware.drivers.crazyflie.firmware import PROTOCOL
from realward_hardware.drivers.crazyflie.guidance import FENCE_MARGIN, MIN_HEIGHT
from realward_hardware.errors import InputError
from realward_hardware.rotations import tilt
from realward_hardware.safety.quadrotor import ESTIMATE, FlightLimits
from realward_hardware.safety.supervisor import Fault

KALMAN = "2"  # as stabilizer.estimator
MAX_START_SPEED, MAX_START_TILT = 0.2, 0.3  # m/s, rad
FLOOR_AGREEMENT = 0.03  # m between the app's floor and the position now
MAX_HEIGHT = 3.0  # m: no emergency stop reaches a landing without a link, so it must be short
WAY_OUT = "run `realward export policy=BUNDLE out=NEW`, then build and flash NEW/firmware"


def check_options(height: float, max_speed: float, limits: FlightLimits) -> None:
    """Raise InputError unless the height, the speed cap and the limits suit a Crazyflie."""
    for name, value, low, high in (
        ("limits.fence_radius", limits.fence_radius, 2 * FENCE_MARGIN, np.inf),
        ("limits.fence_height", limits.fence_height, 2 * FENCE_MARGIN, MAX_HEIGHT),
        ("limits.max_tilt", limits.max_tilt, MAX_START_TILT, np.inf),
        ("limits.max_speed", limits.max_speed, 1.0, np.inf),
        ("height", height, MIN_HEIGHT, limits.fence_height - FENCE_MARGIN),
        ("max_speed", max_speed, 0.01, limits.max_speed / 2),
    ):
        if not low <= value <= high:
            allowed = f"from {low:g} to {high:g}" if high < np.inf else f"at least {low:g}"
            raise InputError(f"{name} is {value:g}, but must be {allowed}.")


def not_at_rest(readings: Values, floor: float) -> Iterator[Fault]:
    """Yield a fault unless it stands still and level on the app's `floor` (z in m, or NaN)."""
    if not all(channel.name in readings for channel in ESTIMATE):
        return
    speed = np.linalg.norm(readings["linear_velocity"])
    if speed > MAX_START_SPEED or tilt(readings["orientation"]) > MAX_START_TILT:
        yield Fault("floor", "it is not standing still and level")
    elif abs(readings["position"][2] - floor) > FLOOR_AGREEMENT:
        yield Fault("floor", "its height has not settled, so the floor is not yet measured")


def wrong_firmware(
    parameters: Mapping[str, str], policy: int, build: int | None
) -> Iterator[Fault]:
    """Yield a fault unless the app on board has these ids, and the Kalman filter is in use."""
    problem = None
    if "realward.protocol" not in parameters:
        problem = "the Crazyflie has no Realward app"
    elif (protocol := parameters["realward.protocol"]) != str(PROTOCOL):
        problem = (
            f"the app on board is from another version of Realward (protocol {protocol}, not "
            f"{PROTOCOL}), as is the firmware/ of any bundle that it exported"
        )
    elif parameters["realward.policy"] != str(policy):
        problem = "the app on board was made from another policy"
    elif build is not None and parameters["realward.build"] != str(build):
        problem = "the app on board was made for other propellers or another mass"
    if problem:
        yield Fault("app", f"{problem}: {WAY_OUT}")
    elif parameters["stabilizer.controller"] != parameters["realward.controller"]:
        yield Fault("app", "stabilizer.controller does not select the app: restart the Crazyflie")
    if parameters.get("stabilizer.estimator") != KALMAN:
        yield Fault("estimator", "the Kalman filter is not in use: fit a positioning deck")
