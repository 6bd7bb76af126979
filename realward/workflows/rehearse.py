"""`realward rehearse`: runs a bundle through the robot runtime against a twin, or against a log."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import torch
from pydantic import PositiveFloat, SerializeAsAny

from realward import catalogue, composition, folders, results, sources
from realward.experiment import Seed, seed_for, typed
from realward.missions import Mission
from realward.replay import replay
from realward.ros import require_ros
from realward.workflows import export
from realward_hardware.bundle import Bundle
from realward_hardware.errors import CheckError, InputError, suggest
from realward_hardware.recording import open_recorder
from realward_hardware.recording.reader import Recording
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Evaluation, Settings, Twin, TwinSettings

if TYPE_CHECKING:
    from realward.ros.session import Launch

DEFAULT_TWIN = "mujoco"
CPU = torch.device("cpu")
RECORDING = "recording.mcap"
MAX_REACTION = 0.1  # s; a car has its own
FaultName = Literal[
    "stale_sensor", "nan_sensor", "policy_killed", "link_lost", "estop", "obstacles_lost", "all"
]


class RehearseSettings(Settings):
    policy: str
    out: str | None
    seed: Seed
    plugins: list[str]
    twin: SerializeAsAny[TwinSettings]
    mission: SerializeAsAny[Mission]
    ros: bool = False
    fault: FaultName | None = None
    max_reaction: PositiveFloat | None = None
    record: bool = False
    log: str | None = None


def run(overrides: Sequence[str]) -> None:
    source = sources.open_policy(overrides)
    family = source.manifest.robot_family
    if family is None:
        raise InputError(f"{source.name} controls no robot, so it has no twin. Use realward eval.")
    words = [f"mission={family}", *overrides, twin_choice(family, overrides)]
    settings = typed(RehearseSettings, composition.compose("rehearse", words))
    if settings.fault and not settings.ros:
        raise InputError(f"fault={settings.fault} is injected into the real nodes. Add ros=true.")
    if settings.log and (settings.ros or settings.record):
        raise InputError(
            "log= replays a recording, so it does not go with ros=true or record=true."
        )
    folders.choose_folder(settings.out, "")  # refuse before the slow part
    recording = Recording.read(user_path(settings.log)) if settings.log else None

    with (
        bundle_of(source, settings.seed, c=settings.ros and family == "quadrotor") as bundle,
        folders.new_folder(settings.out, f"rehearse-{source.experiment.name}") as folder,
    ):
        if recording:
            task = source.experiment.make_task(CPU)
            controller, seed = source.controller(task.spec, CPU), seed_for("ranges", settings.seed)
            evaluation = replay(recording, bundle, task, controller, seed)
        elif settings.ros and family == "car":
            evaluation = _car_through_ros(source, bundle, settings, overrides, folder)
        elif settings.ros:
            evaluation = _through_ros(source, bundle, settings, overrides, folder)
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

    manifest, path = bundle.manifest, str(folder / RECORDING) * settings.record
    recorder = open_recorder(path, manifest, (*manifest.inputs, *manifest.outputs), "policy")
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


def _through_ros(
    source: sources.Source,
    bundle: Bundle,
    settings: RehearseSettings,
    overrides: Sequence[str],
    folder: Path,
) -> Evaluation:
    require_ros()
    from realward.ros import rehearsal, scenarios

    robot = str(bundle.manifest.robot)
    twin = settings.twin.build(source.experiment.robot, settings.seed)
    scenario = scenarios.scenario_for(robot, settings.mission, twin)
    launch = _launcher(
        robot, bundle, settings, overrides, folder, scenario.arguments, scenario.limits
    )
    if settings.fault is None:
        return rehearsal.drive(launch(RECORDING), scenario, seed_for("mission", settings.seed))
    if settings.fault not in ("all", *scenario.faults):
        cause = ", whose policy runs on board" * (settings.fault == "policy_killed")
        raise InputError(
            f"fault={settings.fault} does not apply to a {robot}{cause}. "
            f"It has: {', '.join(scenario.faults)}."
        )
    chosen = scenario.faults if settings.fault == "all" else [settings.fault]
    launches = [(fault, launch(f"{fault}.mcap")) for fault in chosen]
    return rehearsal.injure(launches, settings.max_reaction or MAX_REACTION)


def _car_through_ros(
    source: sources.Source,
    bundle: Bundle,
    settings: RehearseSettings,
    overrides: Sequence[str],
    folder: Path,
) -> Evaluation:
    require_ros()
    from realward.missions.drive import DriveMission
    from realward.ros import car_rehearsal
    from realward_sim.twins.car import CarTwin

    mission, twin = settings.mission, settings.twin.build(source.experiment.robot, settings.seed)
    if not isinstance(mission, DriveMission) or not isinstance(twin, CarTwin):
        raise InputError("With ros=true, a car needs the built-in kinds of mission and twin.")
    mission.require_extras()
    arguments = {"obstacles": mission.obstacles, "twin_takes": twin.settings.takes}
    limits = mission.limits.model_dump() | {"wheelbase": twin.settings.wheelbase}
    launch = _launcher("car", bundle, settings, overrides, folder, arguments, limits)
    seed = seed_for("mission", settings.seed)
    if settings.fault is None:
        return car_rehearsal.drive(launch, mission, bundle, twin.car, seed)
    mission.trips(seed)  # a bad map is bad input, and not a twin that failed
    chosen = car_rehearsal.FAULTS if settings.fault == "all" else [settings.fault]
    launches = [(fault, launch(f"{fault}.mcap")) for fault in chosen]
    return car_rehearsal.injure(launches, settings.max_reaction or car_rehearsal.MAX_REACTION)


def _launcher(
    robot: str,
    bundle: Bundle,
    settings: RehearseSettings,
    overrides: Sequence[str],
    folder: Path,
    arguments: Mapping[str, str],
    limits: Mapping[str, float],
) -> "Callable[[str], Launch]":
    """It takes the name of the launch's recording."""
    from realward.ros.session import Launch

    passed_on = ("twin=", "twin.", *["mission."] * (robot == "car"))  # its twin holds the town
    keys = [word for word in overrides if word.lstrip("+~").startswith(passed_on)]
    keys.append(f"seed={settings.seed}")

    def launch(name: str) -> Launch:
        record = {"record": str(folder.resolve() / name)} if settings.record else {}
        return Launch(
            robot, {"bundle": str(bundle.folder.resolve()), **arguments, **record}, keys, limits
        )

    return launch
