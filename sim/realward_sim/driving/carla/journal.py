"""Saves each route as soon as it is driven, so that an interrupted evaluation can be resumed."""

import dataclasses
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
import torch
from pydantic import Field, TypeAdapter, ValidationError

from realward_hardware.errors import InputError
from realward_hardware.roads.opendrive import read_map
from realward_hardware.user_files import require_file_size
from realward_sim.driving import results_file
from realward_sim.driving.carla.episode import Conditions
from realward_sim.driving.carla.fleet import Failure
from realward_sim.driving.carla.jobs import Job
from realward_sim.driving.learned_traffic.planner_file import open_planner
from realward_sim.driving.records import Drive, RouteRecord
from realward_sim.driving.scoring import RULES
from realward_sim.driving.summary import RESULTS
from realward_sim.interfaces import Controller, EnvSpec

FOLDER, IDENTITY, FAILURES = "carla", "evaluation.json", "simulator_failures.json"
MAX_BYTES = 64 * 2**20  # of any one of its JSON files
_SIM_KEYS = {"tick_hz", "vehicle", "weather", "crossing_chance"}  # those that change the driving
Stored = TypeVar("Stored")


@dataclass(frozen=True)
class Identity:
    """What must be the same in two runs for their routes to make one result."""

    settings: dict[str, Any]
    routes: str  # a digest of their towns, keypoints and seeds
    answers: list[float]  # the policy's, to fixed observations

    @classmethod
    def of(cls, conditions: Conditions, jobs: Sequence[Job], answers: list[float]) -> "Identity":
        """Return the identity of an evaluation, given its policy's fingerprint as `answers`."""
        groups = {
            "task": conditions.driving.model_dump(mode="json", exclude={"map", "routes"}),
            "robot": conditions.car.model_dump(mode="json"),
            "sim": conditions.sim.model_dump(mode="json", include=_SIM_KEYS),
        }
        settings = {f"{g}.{key}": v for g, values in groups.items() for key, v in values.items()}
        if (traffic := conditions.driving.traffic) and (planner := open_planner(traffic)):
            settings["task.traffic"] = f"{traffic} ({planner.checksum[:12]})"
        rows = [(job.name, job.town, job.seed, job.keypoints.round(1).tolist()) for job in jobs]
        return cls(settings, _digest(json.dumps(rows)), answers)

    def difference(self, other: "Identity") -> str | None:
        """Describe the first way in which `other` differs, or return None."""
        for key, value in self.settings.items():
            if other.settings.get(key) != value:
                return f"{key}={other.settings.get(key)}"
        if self.routes != other.routes:
            return "other routes, or another seed or number of episodes"
        is_alike = len(self.answers) == len(other.answers)
        is_same = is_alike and np.allclose(self.answers, other.answers, atol=1e-3)
        return None if is_same else "another policy"


def policy_fingerprint(controller: Controller, spec: EnvSpec, device: torch.device) -> list[float]:
    """Return a policy's commands for fixed observations, alike for a run and its bundle."""
    rng, worlds = np.random.default_rng(0), 8
    controller.start(worlds)
    arrays = {
        c.name: rng.uniform(0, 2, (worlds, *c.shape)).astype(c.dtype) for c in spec.observations
    }
    commands = controller.act({name: torch.from_numpy(v).to(device) for name, v in arrays.items()})
    return torch.cat([commands[c.name].flatten() for c in spec.actions]).nan_to_num().tolist()


@dataclass(frozen=True)
class _Entry:
    record: RouteRecord
    trace: list[tuple[float, float, float]]
    vehicles_nearby: float
    map: Annotated[str, Field(pattern=r"^map-[0-9a-f]{16}\.xodr$")]
    traffic: dict[str, float | list[float]]


class Journal:
    """An evaluation's finished drives and failures, also on disk if there is an output folder."""

    def __init__(self, output: Path | None, jobs: Sequence[Job], identity: Identity) -> None:
        self._output, self._jobs, self._identity = output, jobs, identity
        self.drives: dict[int, Drive] = {}  # by the index of their job
        self.failures: list[Failure] = []
        self._write(IDENTITY, dataclasses.asdict(identity))

    def resume(self, earlier: Path) -> None:
        """Take over the drives of an earlier evaluation with the same identity."""
        folder = earlier / FOLDER
        if not (folder / IDENTITY).is_file():
            raise InputError(f"sim.resume={earlier} is not the folder of an evaluation in CARLA.")
        if difference := self._identity.difference(_read(folder / IDENTITY, Identity)):
            raise InputError(f"sim.resume={earlier} cannot be continued: it had {difference}.")
        map_in = functools.cache(read_map)
        for index, job in enumerate(self._jobs):
            if (path := folder / f"route-{index}.json").is_file():
                entry = _read(path, _Entry)
                trip = job.trip_on(dataclasses.replace(map_in(folder / entry.map), name=job.town))
                drive = Drive(
                    trip, entry.record, entry.trace, vehicles_nearby=entry.vehicles_nearby
                )
                drive.traffic = {name: np.array(value) for name, value in entry.traffic.items()}
                self._keep(index, drive)
                video, copy = path.with_suffix(".avi"), self.video(index)
                if copy and video.is_file():
                    shutil.copyfile(video, copy)
        if (folder / FAILURES).is_file():
            for failure in _read(folder / FAILURES, list[Failure]):
                self.add_failure(failure)
        self._write(f"../{RESULTS}", self.results())

    def video(self, index: int) -> Path | None:
        """Return the path of a job's video, or None without an output folder."""
        return self._output and self._output / FOLDER / f"route-{index}.avi"

    def add(self, index: int, drive: Drive) -> None:
        """Save a finished drive, and update the results file."""
        self._keep(index, drive)
        self._write(f"../{RESULTS}", self.results())

    def add_failure(self, failure: Failure) -> None:
        """Save a failure of the simulator."""
        self.failures.append(failure)
        self._write(FAILURES, [dataclasses.asdict(each) for each in self.failures])

    def results(self) -> dict[str, Any]:
        """Return the drives so far in the leaderboard's results format."""
        records = [self.drives[index].record for index in sorted(self.drives)]
        rules = RULES[self._identity.settings["task.rules"]]
        return results_file.to_json(records, rules, len(self._jobs))

    def _keep(self, index: int, drive: Drive) -> None:
        self.drives[index] = drive
        opendrive = drive.trip.road_map.opendrive
        name = f"map-{_digest(opendrive)}.xodr"  # for the report's maps, after a resume
        if self._output and not (self._output / FOLDER / name).exists():
            self._write(name, opendrive)
        tally = {key: value.tolist() for key, value in drive.traffic.items()}
        entry = _Entry(drive.record, drive.trace, drive.vehicles_nearby, name, tally)
        self._write(f"route-{index}.json", dataclasses.asdict(entry))

    def _write(self, name: str, content: Any) -> None:
        """Write text or JSON atomically."""
        if self._output is None:
            return
        (self._output / FOLDER).mkdir(exist_ok=True)
        partial = self._output / FOLDER / ".partial"
        with partial.open("w", encoding="utf-8") as file:
            file.write(content if isinstance(content, str) else json.dumps(content))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._output / FOLDER / name)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _read(path: Path, kind: type[Stored]) -> Stored:
    require_file_size(path, MAX_BYTES)
    try:
        return TypeAdapter(kind).validate_json(path.read_bytes())
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise InputError(f"{path} is damaged ({problem}). Delete it to do without.") from None
