"""`realward rehearse`: runs a bundle through the robot runtime against a twin, or against a log."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, SerializeAsAny

from realward.artifacts import folders, results, sources
from realward.experiment import catalogue, composition, idle_keys
from realward.experiment.settings import Seed, seed_for, typed
from realward.identification import fit_file
from realward.rehearsal.mission import Mission, faults_of
from realward.rehearsal.replay import replay
from realward.rehearsal.ros import RECORDING, require_ros
from realward.workflows import export
from realward_hardware.bundle import Bundle
from realward_hardware.errors import CheckError, InputError, suggest
from realward_hardware.recording.reader import Recording
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Command, Evaluation, IdleKeys, Settings, Twin, TwinSettings

DEFAULT_TWIN = "mujoco"
CPU = torch.device("cpu")
FAULTS = (
    "stale_sensor", "nan_sensor", "policy_killed", "link_lost", "estop", "stall", "obstacles_lost",
    "slow_model", "model_hung", "model_killed",
    "frozen_camera", "bad_checksum", "silent_servo", "unplugged", "all",
)  # fmt: skip
ADVISER_FAULTS = {"slow_model", "model_hung", "model_killed"}  # a car drives on through these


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
    moved: str | None = None

    def idle_keys(self, command: Command) -> IdleKeys:
        faults = faults_of(command)
        of_adviser = ADVISER_FAULTS if self.mission.kind == "drive" else set()
        if self.log:
            yield ["twin", "mission", "fit"], "log= replays a recording, with no twin or mission"
        if not faults - {"stall", *of_adviser}:
            yield ["max_reaction"], "there is no fault= that must stop the robot"
        if not faults & {"stall", "all"}:
            yield ["stall_seconds"], "it acts only with fault=stall or fault=all"
        if not (of_adviser and faults & {"all", *of_adviser}):
            yield ["fault_seconds"], "it acts only with a fault= of a car's adviser"
            if faults and "stall" not in faults:
                yield ["adviser", "adviser_model", "adviser_url"], "these faults run without one"


def run(overrides: Sequence[str]) -> None:
    source = sources.open_policy(overrides)
    family = source.manifest.robot_family
    if family is None:
        raise InputError(f"{source.name} controls no robot, so it has no twin. Use realward eval.")
    # A rehearsal has no task: the twin is what gives the robot its instruction.
    typed_words = overrides = [re.sub(r"^task(?=\.sentence=)", "twin", word) for word in overrides]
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
    idle_keys.refuse("rehearse", typed_words, settings)
    robot = source.experiment.robot
    source.inputs.require(settings.mission.model_dump(exclude={"task"}), robot.model_dump())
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
            from realward.rehearsal.ros.runner import RosRehearsal

            evaluation = RosRehearsal(source, settings, overrides, folder).run(bundle)
        elif recording:
            task = source.make_task(CPU)
            controller, seed = source.controller(task.spec, CPU), seed_for("ranges", settings.seed)
            evaluation = replay(recording, bundle, task, controller, seed)
        else:
            evaluation = _in_lockstep(source, bundle, settings, folder)
        if source.manifest.scores and source.manifest.warning:
            evaluation.warnings.append(source.manifest.warning)
        verdict = "failed" if evaluation.failures else "passed"
        title = f"{_subject(settings, source.name)}: {verdict}"
        print(title)
        results.conclude(folder, "rehearse", title, evaluation, settings.model_dump(mode="json"))


def _subject(settings: RehearseSettings, policy: str) -> str:
    """Neither a replay nor a chirp shows that a policy does its task, so neither claims to."""
    if settings.log:
        return f"Replay of {settings.log} through {policy}"
    if settings.mission.kind == "chirp":
        return f"Chirp with the gains of {policy}"
    return f"Rehearsal of {policy}"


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
