"""An SO-101 dataset's joint values, and what turns them into the model's radians."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.so101.calibration import GRIPPER, UNITS, Calibration, Servo
from realward_hardware.errors import InputError, suggest
from realward_hardware.lerobot import units
from realward_hardware.lerobot.files import read_object, reading
from realward_hardware.lerobot.info import ACTION, STATE, whole_number
from realward_hardware.lerobot.reader import Dataset
from realward_hardware.robots.arm import HIGH, JOINTS, LOW

RECORD, RECORD_VERSION = "meta/realward.json", 1  # LeRobot leaves files that it does not know
RADIANS = "radians"
OLD_PREFIX = "main_"  # of joint names until mid-2025, when LeRobot's zeros lay elsewhere
MARGIN = 0.5  # rad past the model's limits: real ranges are wider, and a leader's wider still


@dataclass(frozen=True)
class Scale:
    """The unit and calibration that give a dataset's joint values their meaning."""

    unit: str
    calibration: Calibration

    def radians(self, values: Array) -> Array:
        """Convert the dataset's joint values to the model's radians."""
        return values if self.unit == RADIANS else self.calibration.from_lerobot(values, self.unit)

    def to_record(self, episodes: int) -> dict[str, Any]:
        """The contents of `meta/realward.json` for a dataset with so many episodes."""
        return {"format_version": RECORD_VERSION, "episodes": episodes, **asdict(self)}


def read_record(folder: Path) -> tuple[Scale, int] | None:
    """The scale with which Realward wrote the dataset, and how many episodes it then had."""
    if not (folder / RECORD).exists():
        return None
    with reading(folder / RECORD):
        record = read_object(folder / RECORD)
        if record["format_version"] != RECORD_VERSION or record["unit"] not in UNITS:
            raise ValueError(f"it needs format_version {RECORD_VERSION}, and a unit of {UNITS}")
        stored = record["calibration"]
        servos = tuple(Servo(**servo) for servo in stored["servos"])
        zeros, signs = tuple(map(float, stored["zeros"])), tuple(map(int, stored["signs"]))
        complete = {len(servos), len(zeros), len(signs)} == {len(JOINTS)} and set(signs) <= {1, -1}
        valid = np.isfinite(zeros).all() and all(0 <= s.range_min < s.range_max for s in servos)
        if not (complete and valid):
            raise ValueError("its calibration needs a range, a zero and a sign for every joint")
        calibration = Calibration(servos, zeros, signs, bool(stored["checked"]))
        return Scale(record["unit"], calibration), whole_number(record, "episodes")


class Joints:
    """Every episode's `positions` and `targets`, in radians. `notes` say what was assumed."""

    def __init__(self, dataset: Dataset, unit: str | None, calibration: Calibration | None) -> None:
        if unit is not None and unit not in (known := (*UNITS, RADIANS)):
            raise InputError(f"There is no joint unit {unit!r}. {suggest(unit, known)}")
        self._dataset, self._folder = dataset, dataset.folder
        self.notes: list[str] = []
        self.assumes_zeros = False
        self._states, self._actions = self._read(STATE), self._read(ACTION)
        if record := read_record(dataset.folder):
            self.scale = self._as_recorded(*record, unit, calibration)
        else:
            unit = self._unit(unit)
            self.scale = Scale(unit, self._calibration(unit, calibration))
        self.positions = self._convert(self._states, STATE)
        self.targets = self._convert(self._actions, ACTION)

    def _read(self, key: str) -> list[Array]:
        info = self._dataset.info
        if key not in info.features:
            raise InputError(f"{self._folder} has no {key}, so it shows no SO-101 at work.")
        feature = info.features[key]
        names = [name.removeprefix(OLD_PREFIX).removesuffix(".pos") for name in feature.names]
        if not names and str(info.values.get("robot_type")).startswith(("so10", "so_")):
            names = list(JOINTS)
        if feature.shape != (len(JOINTS),) or set(names) != set(JOINTS):
            raise InputError(
                f"{self._folder} is not of an SO-101: its {key} has the shape {feature.shape} and "
                f"the names {list(feature.names[:8])}, not {', '.join(JOINTS)}."
            )
        order, episodes = [names.index(joint) for joint in JOINTS], self._dataset.episodes
        values = [self._dataset.values(e, key)[:, order].astype(np.float64) for e in episodes]
        for episode, rows in zip(episodes, values, strict=True):
            if not np.isfinite(rows).all():
                raise InputError(f"Episode {episode.index} of {self._folder} has NaN in {key}.")
        return values

    def _as_recorded(
        self, scale: Scale, episodes: int, unit: str | None, calibration: Calibration | None
    ) -> Scale:
        if added := self._states[episodes:]:  # by LeRobot, whose unit may have been another
            where = f"the part of {self._folder} that Realward did not write"
            unit = self._given(unit, added) or units.infer_unit(
                added, self._actions[episodes:], where
            )
        if unit not in (None, scale.unit):
            raise InputError(f"Realward wrote {self._folder} in {scale.unit}, not in {unit}.")
        if calibration and calibration.servos != scale.calibration.servos:
            raise InputError(f"{self._folder} was written with another calibration: see {RECORD}.")
        return Scale(scale.unit, calibration) if calibration and calibration.checked else scale

    def _unit(self, unit: str | None) -> str:
        if given := self._given(unit, self._states):
            return given
        if any(name.startswith(OLD_PREFIX) for name in self._dataset.info.features[STATE].names):
            raise InputError(
                f"The joint units of {self._folder} cannot be told apart: names that start with "
                f"{OLD_PREFIX} come from an early LeRobot, whose zeros and signs were different. "
                "If its values have been converted since, give their unit."
            )
        inferred = units.infer_unit(self._states, self._actions, str(self._folder))
        self.notes.append(f"The joint unit, {inferred}, was inferred from the values.")
        return inferred

    def _given(self, unit: str | None, states: list[Array]) -> str | None:
        if unit and (others := set(map(units.unit_by_grid, states)) - {unit, None}):
            raise InputError(
                f"{self._folder} is not all in {unit}: it holds a servo's counts in {others.pop()}."
            )
        return unit

    def _calibration(self, unit: str, given: Calibration | None) -> Calibration:
        if unit == RADIANS:
            return units.with_spans({})
        spans = units.recorded_spans(np.concatenate(self._states), unit)
        if given is None:
            if unknown := [JOINTS[j] for j in units.spanned_joints(unit) if j not in spans]:
                self.notes.append(f"The model's range stands in for that of {', '.join(unknown)}.")
            given = units.with_spans(spans)
        least, most = given.ranges
        for joint, span in spans.items():
            if (theirs := most[joint] - least[joint]) != span:
                raise InputError(
                    f"{self._folder} was recorded with another calibration: its {JOINTS[joint]} "
                    f"spans {span} counts, not {theirs}."
                )
        if not given.checked:
            self.assumes_zeros = True
            self.notes.append("No checked calibration was given, so zeros and signs are assumed.")
        return given

    def _convert(self, episodes: list[Array], key: str) -> list[Array]:
        unit, converted = self.scale.unit, []
        for episode, values in zip(self._dataset.episodes, episodes, strict=True):
            radians = self.scale.radians(values)
            wrong = ~((radians >= np.subtract(LOW, MARGIN)) & (radians <= np.add(HIGH, MARGIN)))
            if unit != RADIANS:  # the conversion would clip these
                bounded = list(units.spanned_joints(unit))
                wrong[:, bounded] |= np.abs(values[:, bounded]) > units.FULL_RANGE + 1e-3
                wrong[:, GRIPPER] |= values[:, GRIPPER] < -1e-3
            if wrong.any():
                row, joint = np.argwhere(wrong)[0]
                raise InputError(
                    f"Episode {episode.index} of {self._folder} has {JOINTS[joint]} at "
                    f"{values[row, joint]:g} in {key}, which no SO-101 reaches in the unit {unit}."
                )
            converted.append(radians.astype(np.float32))
        return converted
