"""`fit.yaml`, which `identify` writes, and which `train`, `eval` and `rehearse` take as fit=DIR."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import yaml

from realward import registry
from realward_hardware.errors import InputError
from realward_hardware.user_files import decode, require_file_size, user_path

FILE, FORMAT_VERSION, MAX_BYTES = "fit.yaml", 2, 2**20
_KEYS = {"training": r"(robot|task)(\.[a-z_]+)+", "twin": r"twin(\.[a-z_]+)+"}
_NEEDED = ("format_version", "kind", "robot", *_KEYS)


def name_of(robot: Mapping[str, Any]) -> str:
    """The name of the robot that a config describes. Without one, it is its family's first."""
    if robot.get("name") or robot.get("model"):
        return str(robot.get("name") or user_path(robot["model"]).stem)
    return next(iter(registry.family(robot.get("kind")).robots), str(robot.get("kind")))


@dataclass(frozen=True)
class Fit:
    """The config values that make training's robot, and the twin, like one real robot."""

    kind: str
    robot: str
    training: Mapping[str, Any]  # numbers, or lists of them, by config key
    twin: Mapping[str, Any]

    def to_yaml(self) -> bytes:
        """The content of `fit.yaml`, to five significant digits."""

        def plain(keys: Mapping[str, Any]) -> dict[str, Any]:
            rounded = np.vectorize(lambda number: float(f"{number:.5g}"))
            return {key: rounded(v).tolist() for key, v in keys.items() if v is not None}

        values = {"format_version": FORMAT_VERSION, "kind": self.kind, "robot": self.robot}
        values |= {"training": plain(self.training), "twin": plain(self.twin)}
        return yaml.safe_dump(values, sort_keys=False, default_flow_style=None).encode()

    @classmethod
    def read(cls, name: str) -> "Fit":
        """Open a `fit.yaml`, or the folder that holds one."""
        path = user_path(name)
        path = path if path.is_file() else path / FILE
        if not path.is_file():
            raise InputError(f"fit={name} has no {FILE}. Name the output of a passed identify.")
        require_file_size(path, MAX_BYTES)
        try:
            values = yaml.safe_load(decode(path.read_bytes()))
            if missing := [key for key in _NEEDED if key not in (values or ())]:
                raise ValueError(f"it has no {missing[0]}")
            if (version := float(values["format_version"])) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version:g}, newer than the {FORMAT_VERSION} that "
                    "this Realward reads. Upgrade Realward."
                )
            parts = {part: _checked(values[part], keys) for part, keys in _KEYS.items()}
            if not (family := registry.family(values["kind"])).fit_model:
                raise ValueError(f"the kind {values['kind']!r} is unknown")
            if version < FORMAT_VERSION and family.migrate_fit:
                registry.resolve(family.migrate_fit)(**parts)
            return cls(values["kind"], str(values["robot"]), **parts)
        except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a fit: {error}") from None

    def require_robot(self, robot: Mapping[str, Any]) -> None:
        """Raises InputError unless this config is of the robot that was fitted."""
        if (robot.get("kind"), name_of(robot)) != (self.kind, self.robot):
            other = name_of(robot)
            raise InputError(f"fit= is of the robot {self.robot}, but the robot here is {other}.")


def _checked(keys: Mapping[str, Any], pattern: str) -> dict[str, Any]:
    """Only numbers pass, so that a fit from elsewhere can set nothing else."""
    for key, value in keys.items():
        if not re.fullmatch(pattern, key):
            raise ValueError(f"it may not set {key}")
        if np.ndim(value) > 1 or not np.isfinite(np.array(value, float)).all():
            raise ValueError(f"{key} is not a number or a list of numbers")
    return {key: np.array(value, float).tolist() for key, value in keys.items()}
