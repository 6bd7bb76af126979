"""Demonstrations from a LeRobot dataset."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from realward_hardware.drivers.so101.calibration import CHECK_SUFFIX
from realward_hardware.errors import InputError
from realward_hardware.robots import arm
from realward_hardware.user_files import user_path
from realward_policies.encoders.backbone import cameras_of
from realward_sim.interfaces import EnvSpec, Settings
from realward_sim.interfaces.input_paths import InputPath
from realward_sim.interfaces.trials import Demonstration

MAX_IMAGE_BYTES = 2 * 2**30  # all frames are kept in memory, at the policy's size


def _check_beside(calibration: Path) -> dict[str, Path]:
    check = calibration.with_suffix(CHECK_SUFFIX)
    return {check.name: check} if check.is_file() else {}


class RecordingSettings(Settings):
    """How to read a LeRobot dataset: its unit, its calibration and the names of its cameras."""

    unit: Literal["degrees", "range", "radians"] | None
    calibration: Annotated[str | None, InputPath(also=_check_beside)]
    cameras: dict[str, str]
    assume_zeros: bool


def read(folder: str, settings: RecordingSettings, spec: EnvSpec) -> list[Demonstration]:
    """Read every episode of the dataset in `folder`, with images of the size that `spec` has."""
    from realward_hardware.lerobot.so101 import So101Dataset

    if spec.rate_hz != arm.RATE_HZ:
        raise InputError(f"Datasets are read at {arm.RATE_HZ:g} Hz, so task.rate_hz must be that.")
    cameras = {c.name.removeprefix(arm.IMAGE_PREFIX): c for c in cameras_of(spec)}
    dataset = So101Dataset(
        user_path(folder),
        {name: channel.shape[0] for name, channel in cameras.items()},
        unit=settings.unit,
        calibration=settings.calibration,
        aliases=settings.cameras,
        assume_zeros=settings.assume_zeros,
    )
    size = sum(dataset.lengths) * sum(channel.size for channel in cameras.values())
    if size > MAX_IMAGE_BYTES:
        raise InputError(
            f"The frames of dataset={folder} would take {size / 2**30:.1f} GiB, over the limit of "
            f"{MAX_IMAGE_BYTES >> 30}. Use fewer episodes, or fewer pixels in robot.cameras."
        )
    for note in dataset.notes:
        print(f"Note: {note}", file=sys.stderr)
    return [
        Demonstration(
            episode.task,
            episode.joint_position,
            arm.JOINT_TARGET.clip(episode.joint_target),
            {cameras[name].name: frames for name, frames in episode.frames.items()},
        )
        for episode in dataset
    ]
