"""`realward rehearse`: runs a bundle through the robot runtime against a twin, or against a log."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from realward import registry
from realward.artifacts import folders, results, sources
from realward.experiment import composition, family_keys, idle_keys
from realward.experiment.keys import Keys
from realward.experiment.settings import seed_for
from realward.identification.fit_file import Fit
from realward.rehearsal.chirp import ChirpMission
from realward.rehearsal.replay import replay
from realward.rehearsal.ros import RECORDING, require_ros, runner
from realward.rehearsal.ros.scenario import Rehearsal, Scenario
from realward.rehearsal.settings import RehearseSettings, with_mission, with_twin
from realward_hardware.bundle import Bundle
from realward_hardware.errors import CheckError, InputError
from realward_hardware.manifest import Manifest
from realward_hardware.recording.reader import Recording
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Evaluation

CPU = torch.device("cpu")


def parse(keys: Keys) -> Rehearsal:
    """The rehearsal that these keys ask for."""
    source = sources.open_policy(keys)
    family = source.manifest.robot_family
    if family is None:
        raise InputError(f"{source.name} controls no robot, so it has no twin. Use realward eval.")
    for old, new in registry.family(family).key_aliases.items():
        keys = keys.renamed(old, new)
    if name := keys.text("fit"):
        fit = Fit.read(name)
        fit.require_robot(source.experiment.robot.model_dump())
        keys = keys.with_defaults(fit.twin)
    keys = with_mission(with_twin(keys, family), family)
    values = composition.compose("rehearse", keys, source.experiment.to_json())
    settings, robot = family_keys.own_settings(RehearseSettings, values), None
    _refuse_conflicts(settings)
    if settings.ros:
        robot = _with_driver(source.manifest)
        settings = family_keys.own_settings(_scenario_of(robot).settings_class, values)
        runner.chosen_faults(settings, _scenario_of(robot), robot)  # refuse before the export
    reason = "it acts only with ros=true, and only on some robots"
    family_keys.refuse_idle("rehearse", keys, settings, reason)
    given = list(idle_keys.typed_names(keys))
    return Rehearsal(settings, source, robot, keys.texts("moved"), given)


def run(rehearsal: Rehearsal) -> results.Result:
    """Rehearse the policy, and write the verdict, the report and any recording."""
    settings, source = rehearsal.settings, rehearsal.source
    robot = source.experiment.robot
    source.inputs.require(settings.mission.model_dump(exclude={"task"}), robot.model_dump())
    folders.choose_folder(settings.out, "")  # refuse before the slow part
    recording = Recording.read(user_path(settings.log)) if settings.log else None
    scenario = _scenario_of(rehearsal.robot) if rehearsal.robot else None
    served = scenario and not (isinstance(source.content, Bundle) or source.content.exportable)
    exported = bundle_of(source, settings.seed, c=bool(scenario and not scenario.policy_node))

    with (
        contextlib.nullcontext() if served else exported as bundle,
        folders.new_folder(settings.out, f"rehearse-{source.experiment.name}") as folder,
    ):
        subject = settings.mission.subject
        if scenario:
            require_ros()
            evaluation = runner.rehearse(scenario(rehearsal, bundle, folder))
        elif recording and bundle:
            subject, task = f"Replay of {settings.log} through", source.make_task(CPU)
            controller, seed = source.controller(task.spec, CPU), seed_for("ranges", settings.seed)
            evaluation = replay(recording, bundle, task, controller, seed)
        else:
            assert bundle
            evaluation = in_lockstep(rehearsal, bundle, folder)
        if source.manifest.scores and source.manifest.warning:
            evaluation.warnings.append(source.manifest.warning)
        title = f"{subject} {source.name}: {'failed' if evaluation.failures else 'passed'}"
        print(title)
        config = settings.model_dump(mode="json")
        return results.finish(folder, "rehearse", title, evaluation, config, settings.video)


@contextlib.contextmanager
def bundle_of(source: sources.Source, seed: int, c: bool) -> Iterator[Bundle]:
    """The policy as a bundle. Only an export is ever rehearsed, so a run is exported first."""
    if isinstance(source.content, Bundle):
        yield source.content
        return
    from realward.workflows import export  # ONNX takes most of a second to import

    prepared = export.prepare(source, seed, c=c)
    if prepared.evaluation.failures:
        raise CheckError(prepared.evaluation.failures[0])
    with tempfile.TemporaryDirectory(prefix="realward-bundle-") as folder:
        prepared.write(Path(folder))
        yield Bundle.load(folder)


def in_lockstep(rehearsal: Rehearsal, bundle: Bundle, folder: Path) -> Evaluation:
    """Run the mission on the twin's clock, with any recording written into `folder`."""
    settings, mission = rehearsal.settings, rehearsal.settings.mission
    make_twin = functools.partial(settings.make_twin, rehearsal.source.experiment.robot)
    path = str(folder / RECORDING) if settings.record else ""
    recorder = mission.open_recorder(path, bundle.manifest)
    try:
        evaluation = mission.run(bundle, make_twin, seed_for("mission", settings.seed), recorder)
    finally:
        if recorder:
            recorder.close()
    if recorder and recorder.problem:
        evaluation.failures.append(f"The {recorder.problem}.")
    return evaluation


def _refuse_conflicts(settings: RehearseSettings) -> None:
    if settings.ros and isinstance(settings.mission, ChirpMission):
        raise InputError("mission=chirp needs no ROS 2. In real time, use realward-excite.")
    if settings.fault is not None and not settings.ros:
        raise InputError(f"fault={settings.fault} is injected into the real nodes. Add ros=true.")
    if settings.log and (settings.ros or settings.record):
        raise InputError(
            "log= replays a recording, so it does not go with ros=true or record=true."
        )


def _with_driver(manifest: Manifest) -> str:
    """The name under which this robot has a driver: its own, or else its family's."""
    own = registry.family(manifest.robot_family).robots
    for name in (manifest.robot, manifest.robot_family):
        if name and name in own:
            return name
    known = ", ".join(sorted(registry.merged("robots")))
    raise InputError(f"ros=true needs a robot with a driver ({known}), not {manifest.robot!r}.")


def _scenario_of(robot: str) -> type[Scenario]:
    scenario: type[Scenario] = registry.resolve(registry.merged("robots")[robot].scenario)
    return scenario
