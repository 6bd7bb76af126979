"""LeRobot's calibration, and the map from a servo's counts to its units and to the model's radians.

Counts are as a servo reports them, with its homing offset already taken off.
"""

import json
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, suggest
from realward_hardware.robots.arm import HIGH, JOINTS, LOW
from realward_hardware.user_files import decode, require_file_size

TURN = 4096  # counts
RADIANS_PER_COUNT = 2 * math.pi / TURN
DEGREES_PER_COUNT = 360 / (TURN - 1)  # as LeRobot converts
SEAM = 64  # counts kept clear of 0 and 4095: past those, a servo would turn the long way back
UNITS = ("degrees", "range")
GRIPPER = JOINTS.index("gripper")
# Each joint mid-range, and the jaw shut. The wrist is then upright, at the model's 0.049 rad.
REFERENCE = (*((LOW[n] + HIGH[n]) / 2 for n in range(GRIPPER)), LOW[GRIPPER])
MAX_BYTES = 2**16
CHECK_SUFFIX, CHECK_VERSION = ".realward.json", 1
UNCHECKED = "this calibration's zeros and signs are unchecked; run realward-arm calibrate"
_BOUNDS = {
    "id": (0, 252),
    "drive_mode": (0, 1),
    "homing_offset": (-2047, 2047),
    "range_min": (0, TURN - 1),
    "range_max": (0, TURN - 1),
}


@dataclass(frozen=True)
class Servo:
    """One joint's entry in LeRobot's file."""

    id: int
    drive_mode: int
    homing_offset: int
    range_min: int
    range_max: int


@dataclass(frozen=True)
class Calibration:
    """Converts an arm's servo counts to the model's radians, and to LeRobot's units.

    Arrays are in the order of `JOINTS`, along the last axis.
    """

    servos: tuple[Servo, ...]
    zeros: tuple[float, ...]  # the count at which the model's angle is 0
    signs: tuple[int, ...]  # 1 if counts grow with the model's angle, else -1
    checked: bool = False  # whether zeros and signs were seen on the arm, or are only assumed

    @classmethod
    def assumed(
        cls, servos: tuple[Servo, ...], signs: tuple[int, ...] | None = None
    ) -> "Calibration":
        """A calibration with unchecked zeros, which puts REFERENCE at the middle of each range.

        The gripper's range instead begins with its jaw shut.
        """
        signs = signs or (1,) * GRIPPER + (-1 if servos[GRIPPER].drive_mode else 1,)
        counts, gripper = [(s.range_min + s.range_max) / 2 for s in servos], servos[GRIPPER]
        counts[GRIPPER] = gripper.range_min if signs[GRIPPER] > 0 else gripper.range_max
        zeros = counts - np.multiply(REFERENCE, signs) / RADIANS_PER_COUNT
        return cls(servos, tuple(zeros.tolist()), signs)

    @classmethod
    def read(cls, path: Path, with_check: bool = True) -> "Calibration":
        """Read LeRobot's file, and the result of `realward-arm calibrate` if that is beside it."""
        if path.name.endswith(CHECK_SUFFIX):
            raise InputError(f"{path} is the result of a check. Give LeRobot's file beside it.")
        calibration = cls.assumed(_servos(_read_json(path), path))
        if with_check and check_path(path).exists():
            return calibration._with_check(check_path(path))
        return calibration

    def write(self, path: Path) -> None:
        """Write a new file in LeRobot's format, with the zeros and signs beside it if checked."""
        if path.exists():
            raise InputError(f"{path} already exists.")
        path.write_text(json.dumps(self._entries(), indent=4) + "\n", encoding="utf-8")
        if self.checked:
            self.write_check(path)

    def write_check(self, path: Path) -> Path:
        """Store zeros and signs beside LeRobot's file `path`, in place of any earlier ones."""
        data = {
            "format_version": CHECK_VERSION,
            "zeros": dict(zip(JOINTS, self.zeros, strict=True)),
            "signs": dict(zip(JOINTS, self.signs, strict=True)),
            "calibration": self._entries(),
        }
        partial = check_path(path).with_suffix(".partial")
        partial.write_text(json.dumps(data, indent=4) + "\n", encoding="utf-8")
        return partial.replace(check_path(path))

    @property
    def ids(self) -> tuple[int, ...]:
        """The servos' ids on the bus."""
        return tuple(servo.id for servo in self.servos)

    @property
    def ranges(self) -> tuple[Array, Array]:
        """The least and the greatest count of each joint."""
        least, most = np.array([(s.range_min, s.range_max) for s in self.servos]).T
        return least, most

    @property
    def reach(self) -> Array:
        """The recorded ranges in rad: a row of the least angles, and one of the greatest."""
        counts = np.clip(self.ranges, SEAM, TURN - SEAM)
        return np.sort(self.radians(counts), axis=0)

    def name(self, joint: int) -> str:
        """A joint's name and servo id, for messages."""
        return f"{JOINTS[joint]} (servo {self.servos[joint].id})"

    def radians(self, counts: Array) -> Array:
        """Convert servo counts to the model's angles."""
        return np.asarray(np.subtract(counts, self.zeros) * self.signs * RADIANS_PER_COUNT)

    def counts(self, radians: Array) -> Array:
        """Convert the model's angles to the nearest whole counts within the recorded ranges."""
        return np.asarray(np.clip(np.rint(self._exact_counts(radians)), *self.ranges), np.int64)

    def to_lerobot(self, radians: Array, units: str) -> Array:
        """Convert the model's angles to one of LeRobot's `UNITS`.

        The gripper is 0 to 100 in either. As in LeRobot, every value but degrees is clipped.
        """
        origin, scale, ranged = self._lerobot_map(units)
        counts = self._exact_counts(radians)
        return np.asarray(
            (np.where(ranged, np.clip(counts, *self.ranges), counts) - origin) * scale
        )

    def from_lerobot(self, values: Array, units: str) -> Array:
        """Convert values in one of LeRobot's `UNITS` to the model's angles."""
        origin, scale, ranged = self._lerobot_map(units)
        counts = origin + np.asarray(values) / scale
        return self.radians(np.where(ranged, np.clip(counts, *self.ranges), counts))

    def _exact_counts(self, radians: Array) -> Array:
        return np.asarray(np.multiply(radians, self.signs) / RADIANS_PER_COUNT + self.zeros)

    def _lerobot_map(self, units: str) -> tuple[Array, Array, Array]:
        """For each joint: the count of the value 0, the value of a count, and whether it clips."""
        if units not in UNITS:
            raise InputError(f"LeRobot has no joint units {units!r}. {suggest(units, UNITS)}")
        least, most = self.ranges
        flipped = np.array([servo.drive_mode for servo in self.servos], bool)
        origin, scale = (least + most) / 2, np.where(flipped, -200, 200) / (most - least)
        origin[GRIPPER] = (most if flipped[GRIPPER] else least)[GRIPPER]
        scale[GRIPPER] /= 2
        ranged = (np.arange(len(JOINTS)) == GRIPPER) | (units == "range")
        return origin, np.where(ranged, scale, DEGREES_PER_COUNT), ranged

    def _entries(self) -> dict[str, dict[str, int]]:
        return {joint: asdict(servo) for joint, servo in zip(JOINTS, self.servos, strict=True)}

    def _with_check(self, path: Path) -> "Calibration":
        data, again = _read_json(path), "Run realward-arm calibrate again."
        if data.get("format_version") != CHECK_VERSION:
            raise InputError(f"{path} does not have format version {CHECK_VERSION}. {again}")
        if data.get("calibration") != self._entries():
            raise InputError(f"The calibration has changed since {path} was made. {again}")
        try:
            zeros, signs = (tuple(data[key][name] for name in JOINTS) for key in ("zeros", "signs"))
            valid = all(-TURN < zero < 2 * TURN for zero in zeros) and set(signs) <= {1, -1}
        except (KeyError, TypeError):
            valid = False
        if not valid:
            raise InputError(f"{path} lacks a valid zero and sign for every joint. {again}")
        return replace(self, zeros=zeros, signs=signs, checked=True)


def check_path(path: Path) -> Path:
    """Where `realward-arm calibrate` stores its result for LeRobot's file `path`."""
    return path.with_name(path.stem + CHECK_SUFFIX)


def _read_json(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        for key, value in pairs:
            if key in seen:
                raise InputError(f"{path} gives {key!r} twice.")
            seen[key] = value
        return seen

    if not path.is_file():
        raise InputError(
            f"There is no calibration file {path}. LeRobot keeps its own under "
            "~/.cache/huggingface/lerobot/calibration."
        )
    require_file_size(path, MAX_BYTES)
    try:
        data = json.loads(decode(path.read_bytes()), object_pairs_hook=without_repeats)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is truncated or is not JSON: {error}") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} is not a calibration: it should hold a JSON object.")
    return data


def _servos(data: dict[str, Any], path: Path) -> tuple[Servo, ...]:
    if "motor_names" in data:
        raise InputError(f"{path} has LeRobot's former layout. Run lerobot-calibrate again.")
    if missing := [joint for joint in JOINTS if not isinstance(data.get(joint), dict)]:
        raise InputError(f"{path} is not an SO-101's calibration: it lacks {', '.join(missing)}.")
    if others := [name for name in data if name not in JOINTS]:
        raise InputError(f"{path} has {others[0]!r}, which is no joint of an SO-101.")
    servos = tuple(_servo(data[joint], f"{path}: {joint}") for joint in JOINTS)
    if len({servo.id for servo in servos}) < len(servos):
        raise InputError(f"{path} gives two joints the same id: {[servo.id for servo in servos]}.")
    return servos


def _servo(entry: dict[str, Any], where: str) -> Servo:
    for key, (least, most) in _BOUNDS.items():
        value = entry.get(key)
        if type(value) not in (int, float) or value not in range(least, most + 1):
            found = f"has {key} {value!r}" if key in entry else f"has no {key}"
            raise InputError(f"{where} {found}; it should be a whole number, {least} to {most}.")
    servo = Servo(**{key: int(entry[key]) for key in _BOUNDS})
    if servo.range_min >= servo.range_max:
        raise InputError(
            f"{where} has the empty range {servo.range_min} to {servo.range_max}. "
            "Run lerobot-calibrate again, and move every joint from end to end."
        )
    return servo


def _with_model_ranges(offsets: tuple[int, ...], zeros: tuple[int, ...]) -> Calibration:
    ends = np.rint(np.array([LOW, HIGH]) / RADIANS_PER_COUNT + zeros).astype(int).T.tolist()
    servos = (Servo(n + 1, 0, offset, *ends[n]) for n, offset in enumerate(offsets))
    return Calibration.assumed(tuple(servos))


NOMINAL = _with_model_ranges((0,) * 6, (2047,) * 6)
"""For data that comes without a calibration: each range is the model's."""

_TWIN_ZEROS = (2011, 2090, 1968, 2064, 2030, 2150)
TWIN = replace(
    _with_model_ranges((-1310, 742, -1988, 405, 1623, -57), _TWIN_ZEROS),
    zeros=_TWIN_ZEROS,
    checked=True,
)
"""What the twin's servos hold. A real arm's registers differ, so the driver refuses it there."""
