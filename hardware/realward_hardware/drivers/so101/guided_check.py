"""Finds each joint's zero and sign, from poses into which the user puts a limp arm.

LeRobot's calibration gives ranges, but says nothing of how they lie in the model.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.so101.calibration import (
    GRIPPER,
    RADIANS_PER_COUNT,
    REFERENCE,
    TURN,
    Calibration,
)
from realward_hardware.errors import CheckError
from realward_hardware.robots.arm import HIGH, JOINTS, LOW
from realward_hardware.safety.arm import OVERRUN

POSE = (
    "Hold the arm in the shape of an L: facing straight ahead, the upper arm upright, the forearm "
    "and the gripper level and in line, the moving jaw on top and shut."
)
MOVES = (  # each is the model's positive direction. Left and right are as seen from behind the arm
    "turn the whole arm to its right, clockwise as seen from above,",
    "lean the upper arm forwards",
    "lower the forearm",
    "point the gripper down",
    "roll the gripper, so that the moving jaw goes from the top towards the arm's left,",
    "open the jaw",
)
ATTEMPTS = 3
LEAST_MOVE = 0.35  # rad
TOLERANCE = 0.12  # rad, the error of a pose set by eye. Within it, mid-range is the better zero
REPEATS_WITHIN = 0.07  # rad


@dataclasses.dataclass(frozen=True)
class GuidedCheck:
    """The dialogue of `realward-arm calibrate`, with its I/O passed in as functions."""

    calibration: Calibration
    read: Callable[[], Array]  # the servos' counts now
    ask: Callable[[str], str]  # shows the text, and waits for a line
    say: Callable[[str], None]

    def run(self) -> Calibration:
        """The calibration with checked zeros and signs. Raises CheckError if the poses disagree."""
        pose = self._posed(POSE)
        signs = tuple(self._sign(joint, pose) for joint in range(len(JOINTS)))
        assumed = Calibration.assumed(self.calibration.servos, signs)
        again = self._posed(f"Once more: {POSE[0].lower()}{POSE[1:]}")
        apart = np.abs(again - pose) * RADIANS_PER_COUNT
        errors = assumed.radians((pose + again) / 2) - REFERENCE
        zeros = [self._zero(assumed, joint, errors[joint], apart[joint]) for joint in range(6)]
        return dataclasses.replace(assumed, zeros=tuple(zeros), checked=True)

    def _posed(self, text: str) -> Array:
        self.ask(f"{text} Then press Enter. ")
        return self.read()

    def _agreed(self, text: str) -> bool:
        return self.ask(f"{text} Type yes or no. ").strip().lower() in ("y", "yes")

    def _sign(self, joint: int, pose: Array) -> int:
        name = self.calibration.name
        for _ in range(ATTEMPTS):
            counts = self._posed(f"From the L, {MOVES[joint]} by about 45°, and move nothing else.")
            moved = ((counts - pose + TURN / 2) % TURN - TURN / 2) * RADIANS_PER_COUNT
            second, most = np.argsort(np.abs(moved))[-2:]
            if abs(moved[most]) < LEAST_MOVE:
                problem = f"No joint moved by as much as {np.degrees(LEAST_MOVE):.0f}°."
            elif abs(moved[second]) > abs(moved[most]) / 2:
                problem = f"Both {name(most)} and {name(second)} moved."
            elif most != joint:
                problem = (
                    f"{name(most)} moved, in place of {name(joint)}. If you moved the right joint, "
                    "the servos' ids are mixed up: see lerobot-setup-motors."
                )
            elif moved[joint] > 0:
                self.say(f"{name(joint)} turns as in the model.")
                return 1
            elif self._agreed(f"{name(joint)} turned against the model. Did you move it as told?"):
                self.say(f"{name(joint)} will be reversed.")
                return -1
            else:
                problem = f"{name(joint)} was moved the wrong way."
            self.say(problem)
        raise CheckError(f"{problem} Nothing was saved.")

    def _zero(self, assumed: Calibration, joint: int, error: float, apart: float) -> float:
        name, servo = assumed.name(joint), assumed.servos[joint]
        # LeRobot gives the wrist's roll a whole turn as its range, whose middle means nothing.
        swept = servo.range_max - servo.range_min < TURN - 1
        if swept and abs(error) <= TOLERANCE:
            self.say(f"{name} has its zero as expected, within {np.degrees(abs(error)):.0f}°.")
            return assumed.zeros[joint]
        if apart > REPEATS_WITHIN:
            raise CheckError(
                f"The two L poses differ by {np.degrees(apart):.0f}° at {name}, too much to take "
                "its zero from. Nothing was saved."
            )
        expected = "the end" if joint == GRIPPER else "the middle"
        found = f"In the L, {name} is {np.degrees(abs(error)):.0f}° from {expected} of its range."
        low, high = assumed.reach[:, joint] - error
        if swept and (low < LOW[joint] - OVERRUN or high > HIGH[joint] + OVERRUN):
            raise CheckError(
                f"{found} No SO-101 can be so: either the pose was wrong, or lerobot-calibrate "
                "must be run again. Nothing was saved."
            )
        if not swept and (low > LOW[joint] or high < HIGH[joint]):
            self.say(
                f"Warning: {name} can use only {np.degrees(low):.0f}° to {np.degrees(high):.0f}°, "
                "where its counts wrap around. For all of its travel, hold it in the L when "
                "lerobot-calibrate asks for the middle of each range."
            )
        if abs(error) > TOLERANCE and not self._agreed(f"{found} Take its zero from the pose?"):
            raise CheckError(f"The zero of {name} is unconfirmed. Nothing was saved.")
        self.say(f"{name} has its zero from the pose.")
        return assumed.zeros[joint] + assumed.signs[joint] * float(error) / RADIANS_PER_COUNT
