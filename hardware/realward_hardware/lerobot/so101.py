"""SO-101 demonstrations: LeRobot datasets in the arm's own channels, at its rate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.so101.calibration import NOMINAL, Calibration
from realward_hardware.errors import InputError
from realward_hardware.lerobot.info import ACTION, CAMERA_PREFIX, STATE, Feature
from realward_hardware.lerobot.joints import RECORD, Joints, Scale
from realward_hardware.lerobot.reader import Dataset
from realward_hardware.lerobot.writer import DatasetWriter
from realward_hardware.robots.arm import JOINTS, RATE_HZ
from realward_hardware.user_files import user_path

MIN_RATE_HZ = 10.0  # below it, resampling would invent most of the motion
ROBOT_TYPE = "so_follower"


@dataclass(frozen=True)
class Demonstration:
    """One episode at `RATE_HZ`. Each target was sent on seeing that step's position and frames."""

    task: str
    joint_position: Array  # (steps, 6) rad
    joint_target: Array
    frames: dict[str, Array]  # by camera: (steps, pixels, pixels, 3) RGB


class So101Dataset:
    """A sequence of demonstrations, each decoded when it is asked for.

    `cameras` gives each wanted camera's side in pixels. `aliases` gives the dataset's name for
    any camera that it calls otherwise. `notes` say what was inferred, assumed or resampled.
    Another program's dataset needs its arm's checked `calibration`, or else `assume_zeros`.
    """

    def __init__(
        self,
        folder: str | Path,
        cameras: Mapping[str, int],
        unit: str | None = None,
        calibration: str | Path | Calibration | None = None,
        aliases: Mapping[str, str] | None = None,
        assume_zeros: bool = False,
    ) -> None:
        if isinstance(calibration, str | Path):
            calibration = Calibration.read(user_path(str(calibration)))
        dataset = self._dataset = Dataset(folder)
        self._joints, self._pixels = Joints(dataset, unit, calibration), dict(cameras)
        self.unit, self.notes = self._joints.scale.unit, list(self._joints.notes)
        self._keys = {name: self._key((aliases or {}).get(name, name)) for name in cameras}
        if (fps := dataset.info.fps) < MIN_RATE_HZ:
            raise InputError(
                f"{dataset.folder} is at {fps:g} Hz. Nothing below {MIN_RATE_HZ:g} Hz is "
                f"resampled to the arm's {RATE_HZ:g} Hz."
            )
        if fps != RATE_HZ:
            self.notes.append(f"It is resampled from {fps:g} Hz to {RATE_HZ:g} Hz.")
        self.lengths = [len(self._rows(episode.length)) for episode in dataset.episodes]
        self.tasks = []
        for episode in dataset.episodes:
            if len(texts := dataset.task_texts(episode)) > 1:
                raise InputError(
                    f"Episode {episode.index} of {dataset.folder} changes its task, from "
                    f"{texts[0]!r} to {texts[1]!r}. A demonstration has one."
                )
            if not texts[0].strip():
                raise InputError(f"Episode {episode.index} of {dataset.folder} has an empty task.")
            self.tasks.append(texts[0])
        if self._joints.assumes_zeros and not assume_zeros:
            raise InputError(
                f"{dataset.folder} does not say where its joints' zeros are, nor which way they "
                "turn, and a policy that learns wrong ones moves the arm wrongly. Give "
                "algo.recording.calibration=FILE, once the recorded arm has passed `realward-arm "
                "calibrate`. Without that arm, algo.recording.assume_zeros=true takes it for one "
                "that was built and calibrated as LeRobot describes."
            )

    def __len__(self) -> int:
        return len(self.tasks)

    def __iter__(self) -> Iterator[Demonstration]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, place: int) -> Demonstration:
        episode = self._dataset.episodes[place]
        rows, recorded = self._rows(episode.length), np.arange(episode.length)
        position, target = (
            np.array([np.interp(rows, recorded, joint) for joint in values.T], np.float32).T.copy()
            for values in (self._joints.positions[place], self._joints.targets[place])
        )
        latest = np.floor(rows + 1e-6).astype(int)  # a camera cannot show what is yet to come
        frames = {
            name: self._dataset.images(episode, key, self._pixels[name])[latest]
            for name, key in self._keys.items()
        }
        return Demonstration(self.tasks[place], position, target, frames)

    def _key(self, name: str) -> str:
        key = name if name in self._dataset.info.features else CAMERA_PREFIX + name
        self._dataset.require_camera(key)
        return key

    def _rows(self, length: int) -> Array:
        """Where each step falls among the recorded rows."""
        stride = self._dataset.info.fps / RATE_HZ
        return np.arange(int((length - 1) / stride + 1e-6) + 1) * stride


class So101Writer:
    """Writes an SO-101's episodes, given in radians at `RATE_HZ`, as LeRobot's tools would.

    A new dataset is in degrees. `cameras` gives each one's height and width. `lossless` stores PNG
    files in place of video, which suits small images.
    """

    def __init__(
        self,
        folder: str | Path,
        cameras: Mapping[str, tuple[int, int]],
        calibration: Calibration = NOMINAL,
        append: bool = False,
        lossless: bool = False,
    ) -> None:
        joints = Feature("float32", (len(JOINTS),), tuple(f"{joint}.pos" for joint in JOINTS))
        features = {ACTION: joints, STATE: joints}
        for name, size in cameras.items():
            features[CAMERA_PREFIX + name] = Feature("image" if lossless else "video", (*size, 3))
        self._writer = DatasetWriter(folder, features, round(RATE_HZ), ROBOT_TYPE, append)
        self._scale = Scale("degrees", calibration)
        try:
            if self.episodes:
                self._scale = Joints(Dataset(folder), None, calibration).scale
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "So101Writer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def episodes(self) -> int:
        """The number of episodes in the dataset."""
        return self._writer.episodes

    def add(self, joint_position: Array, joint_target: Array, frames: Mapping[str, Array]) -> None:
        """Add a step to the current episode: six angles in rad twice, and RGB by camera name."""
        frame = {CAMERA_PREFIX + name: image for name, image in frames.items()}
        for key, radians in ((STATE, joint_position), (ACTION, joint_target)):
            if np.shape(radians) != (len(JOINTS),) or not (np.abs(radians) <= 2 * np.pi).all():
                raise InputError(f"{key} should be {len(JOINTS)} angles in radians: {radians}.")
            frame[key] = self._scale.calibration.to_lerobot(radians, self._scale.unit)
        self._writer.add(frame)

    def keep(self, task: str) -> int:
        """Save the current episode under this task, and return its index."""
        return self._writer.keep(task, {RECORD: self._scale.to_record(self.episodes + 1)})

    def discard(self) -> None:
        """Drop the current episode."""
        self._writer.discard()

    def close(self) -> None:
        """Release the dataset, dropping an episode that was not kept."""
        self._writer.close()
