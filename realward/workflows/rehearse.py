"""`realward rehearse`: runs a bundle through the robot runtime against a twin, or against a log."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, SerializeAsAny

from realward import catalogue, composition, folders, results, sources
from realward.experiment import Seed, seed_for, typed
from realward.identification import fit_file
from realward.missions import Mission
from realward.replay import replay
from realward.ros import RECORDING, require_ros
from realward.workflows import export
from realward_hardware.bundle import Bundle
from realward_hardware.errors import CheckError, InputError, suggest
from realward_hardware.recording.reader import Recording
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Evaluation, Settings, Twin, TwinSettings

DEFAULT_TWIN = "mujoco"
CPU = torch.device("cpu")
FAULTS = (
    "stale_sensor", "nan_sensor", "policy_killed", "link_lost", "estop", "stall", "obstacles_lost",
    "slow_model", "model_hung", "model_killed",
    "frozen_camera", "bad_checksum", "silent_servo", "unplugged", "all",
)  # fmt: skip


class RehearseSettings(Settings):
    policy: str
    out: str | None
    seed: Seed
    plugins: list[str]
    twin: SerializeAsAny[TwinSettings]
    mission: SerializeAsAny[Mission]
    ros: bool = False
    fault: str | list[str] | None = None
    max_reaction: PositiveFloat | None = None
    record: bool = False
    log: str | None = None
    adviser: str | None = None
    adviser_model: str | None = None
    adviser_url: str | None = None
    fault_seconds: Annotated[float, Field(gt=0, le=60)] = 2.0
    stall_seconds: Annotated[float, Field(gt=0, le=5)] = 0.12
    fit: str | None = None


def run(overrides: Sequence[str]) -> None:
    source = sources.open_policy(overrides)
    family = source.manifest.robot_family
    if family is None:
        raise InputError(f"{source.name} controls no robot, so it has no twin. Use realward eval.")
    if fit := fit_file.Fit.named_in(overrides):
        fit.require_robot(source.experiment.robot.model_dump())
        overrides = [*fit_file.overrides_of(fit.twin), *overrides]
    words = [f"mission={family}", *overrides, twin_choice(family, overrides)]
    settings = typed(RehearseSettings, composition.compose("rehearse", words))
    if settings.fault is not None:
        for name in [settings.fault] if isinstance(settings.fault, str) else settings.fault or [""]:
            if name not in FAULTS:
                raise InputError(f"fault={name!r} is not possible. {suggest(name, FAULTS)}")
    if settings.ros and settings.mission.kind == "chirp":
        raise InputError("mission=chirp needs no ROS 2. In real time, use realward-excite.")
    if settings.fault and not settings.ros:
        raise InputError(f"fault={settings.fault} is injected into the real nodes. Add ros=true.")
    if settings.adviser and not (settings.ros and family == "car"):
        raise InputError("adviser= is for a car, with ros=true.")
    if not settings.adviser and (settings.adviser_model or settings.adviser_url):
        raise InputError("adviser_model= and adviser_url= need adviser=vlm or adviser=remote.")
    if settings.log and (settings.ros or settings.record):
        raise InputError(
            "log= replays a recording, so it does not go with ros=true or record=true."
        )
    folders.choose_folder(settings.out, "")  # refuse before the slow part
    recording = Recording.read(user_path(settings.log)) if settings.log else None
    served = settings.ros and not (isinstance(source.content, Bundle) or source.content.exportable)
    exported = bundle_of(source, settings.seed, c=settings.ros and family == "quadrotor")

    with (
        contextlib.nullcontext() if served else exported as bundle,
        folders.new_folder(settings.out, f"rehearse-{source.experiment.name}") as folder,
    ):
        if settings.ros or bundle is None:
            require_ros()
            from realward.ros.robots import RosRehearsal

            evaluation = RosRehearsal(source, settings, overrides, folder).run(bundle)
        elif recording:
            task = source.experiment.make_task(CPU)
            controller, seed = source.controller(task.spec, CPU), seed_for("ranges", settings.seed)
            evaluation = replay(recording, bundle, task, controller, seed)
        else:
            evaluation = _in_lockstep(source, bundle, settings, folder)
        verdict = "failed" if evaluation.failures else "passed"
        title = f"Rehearsal of {source.name}: {verdict}"
        print(title)
        results.conclude(folder, "rehearse", title, evaluation, settings.model_dump(mode="json"))


def twin_choice(family: str, overrides: Sequence[str]) -> str:
    """Twins of different families share names, such as mujoco, so each family has a folder."""
    name = composition.value_of("twin", overrides) or DEFAULT_TWIN
    if (twins := catalogue.options(f"twin/{family}")) and name not in twins:
        raise InputError(f"A {family} robot has no twin {name!r}. {suggest(name, twins)}")
    return f"twin={family}/{name}"


@contextlib.contextmanager
def bundle_of(source: sources.Source, seed: int, c: bool) -> Iterator[Bundle]:
    """Only an export is ever rehearsed, so a run is exported first."""
    if isinstance(source.content, Bundle):
        yield source.content
        return
    prepared = export.prepare(source, seed, c=c)
    if prepared.evaluation.failures:
        raise CheckError(prepared.evaluation.failures[0])
    with tempfile.TemporaryDirectory(prefix="realward-bundle-") as folder:
        prepared.write(Path(folder))
        yield Bundle.load(folder)


def _in_lockstep(
    source: sources.Source, bundle: Bundle, settings: RehearseSettings, folder: Path
) -> Evaluation:
    def make_twin(episode: int) -> Twin:
        seed = seed_for(f"twin {episode}", settings.seed)
        return settings.twin.build(source.experiment.robot, seed)

    path = str(folder / RECORDING) * settings.record
    recorder = settings.mission.open_recorder(path, bundle.manifest)
    try:
        evaluation = settings.mission.run(
            bundle, make_twin, seed_for("mission", settings.seed), recorder
        )
    finally:
        if recorder:
            recorder.close()
    if recorder and recorder.problem:
        evaluation.failures.append(f"The {recorder.problem}.")
    return evaluation
