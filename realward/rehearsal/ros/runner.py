"""`rehearse ros=true`: from its settings to each robot's launches. It needs ROS 2."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from realward.artifacts.sources import Source
from realward.experiment.settings import seed_for
from realward.rehearsal.ros import RECORDING, rehearsal, scenarios, stalls
from realward.rehearsal.ros.session import Launch
from realward_hardware.bundle import Bundle
from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Evaluation

if TYPE_CHECKING:
    from realward.workflows.rehearse import RehearseSettings

MAX_REACTION, MAX_SUDDEN_REACTION = 0.2, 0.03  # s; a car and an arm have their own
Launcher = Callable[[str], Launch]
"""Takes the name of the launch's recording."""


@dataclass(frozen=True)
class RosRehearsal:
    source: Source
    settings: "RehearseSettings"
    overrides: Sequence[str]
    folder: Path

    def run(self, bundle: Bundle | None) -> Evaluation:
        """Without a bundle, the run's checkpoint is served."""
        family = self.source.manifest.robot_family
        if bundle is None or family == "arm":
            return self._arm(bundle)
        return self._car(bundle) if family == "car" else self._by_cmd_vel(bundle)

    def _by_cmd_vel(self, bundle: Bundle) -> Evaluation:
        settings, robot = self.settings, str(bundle.manifest.robot)
        twin = settings.twin.build(self.source.experiment.robot, settings.seed)
        scenario = scenarios.scenario_for(robot, settings.mission, twin)
        launch = self._launcher(robot, _of(bundle) | scenario.arguments, scenario.limits)
        seed = seed_for("mission", settings.seed)

        def inject(chosen: Sequence[str]) -> Evaluation:
            return rehearsal.run_fault_trials(
                _one_each(launch, chosen),
                settings.max_reaction or MAX_REACTION,
                judge_further=scenario.judge_trial,
                sudden_limit=settings.max_reaction or MAX_SUDDEN_REACTION,
            )

        def perform(launcher: Launcher) -> Evaluation:
            return rehearsal.drive(launcher(RECORDING), scenario, seed)

        return self._rehearse(robot, launch, perform, scenario.faults, inject)

    def _car(self, bundle: Bundle) -> Evaluation:
        from realward.families.car import adviser_faults, ros_mission
        from realward.families.car.mission import DriveMission
        from realward_ros.robots.advising import model_of
        from realward_sim.driving.twin.car import CarTwin

        settings, mission = self.settings, self.settings.mission
        twin = settings.twin.build(self.source.experiment.robot, settings.seed)
        if not isinstance(mission, DriveMission) or not isinstance(twin, CarTwin):
            raise InputError("With ros=true, a car needs the built-in kinds of mission and twin.")
        name, url = settings.adviser_model or "", settings.adviser_url or ""
        model = model_of(settings.adviser, name, url) if settings.adviser else None
        sizes = twin.settings.wheelbase, twin.car.length, twin.car.width
        arguments = dict(zip(("wheelbase", "length", "width"), map(str, sizes), strict=True))
        arguments.update(obstacles=mission.obstacles, twin_takes=twin.settings.takes)
        alone = self._launcher("car", _of(bundle) | arguments, mission.limits.model_dump())

        def advised(recording: str) -> Launch:
            launch = alone(recording)
            adviser = {"adviser": settings.adviser or "none", "model": name, "url": url}
            return replace(launch, arguments={**launch.arguments, **adviser})

        seed = seed_for("mission", settings.seed)

        def inject(chosen: Sequence[str]) -> Evaluation:
            mission.trips(seed)  # a bad map is bad input, and not a twin that failed
            parts = []
            if stopping := [fault for fault in chosen if fault in ros_mission.FAULTS]:
                limit = settings.max_reaction or ros_mission.MAX_REACTION
                parts.append(ros_mission.run_fault_trials(_one_each(alone, stopping), limit))
            if others := [fault for fault in chosen if fault not in stopping]:
                launch = ros_mission.in_empty_streets(alone(f"{others[0]}.mcap"))
                parts.append(
                    adviser_faults.run_fault_trials(launch, others, model, settings.fault_seconds)
                )
            return _joined(parts)

        def perform(launcher: Launcher) -> Evaluation:
            return ros_mission.drive(launcher, mission, bundle, twin.car, seed)

        faults = (*ros_mission.FAULTS, *adviser_faults.FAULTS)
        return self._rehearse("car", advised, perform, faults, inject)

    def _arm(self, bundle: Bundle | None) -> Evaluation:
        from realward.families.arm import ros_faults
        from realward.families.arm import ros_mission as arm_rehearsal
        from realward.families.arm.mission import ManipulateMission
        from realward_sim.arm.twin.so101 import CPU, ArmTwin

        source, settings, mission = self.source, self.settings, self.settings.mission
        twin = settings.twin.build(source.experiment.robot, settings.seed)
        if not isinstance(mission, ManipulateMission) or not isinstance(twin, ArmTwin):
            raise InputError("With ros=true, an arm needs the built-in kinds of mission and twin.")
        chunk_seconds = source.manifest.chunk_steps / source.manifest.rate_hz
        if mission.latency >= chunk_seconds:
            raise InputError(
                f"mission.latency={mission.latency:g} outlasts a chunk of {chunk_seconds:g} s."
            )
        policy = _of(bundle) if bundle else {"checkpoint": str(user_path(source.name).resolve())}
        arguments = policy | {"added_latency": str(mission.latency)}
        launch = self._launcher("so101", arguments, mission.limits.model_dump())
        seed = seed_for("mission", settings.seed)

        def reference() -> float:
            if bundle:
                return mission.training_success_rate(bundle, twin, seed)
            task = mission.reference_task(twin).build(twin.arm, source.experiment.sim, CPU)
            controller, first = source.controller(task.spec, CPU), mission.layout_seed(seed, 0)
            return task.evaluate(controller, mission.episodes, first).metrics["success_rate"]

        def inject(chosen: Sequence[str]) -> Evaluation:
            limit = settings.max_reaction
            return ros_faults.run_fault_trials(launch(RECORDING), chosen, chunk_seconds, limit)

        def perform(launcher: Launcher) -> Evaluation:
            return arm_rehearsal.attempt(launcher(RECORDING), mission, twin, seed, reference)

        return self._rehearse("so101", launch, perform, ros_faults.FAULTS, inject)

    def _rehearse(
        self,
        robot: str,
        launch: Launcher,
        perform: Callable[[Launcher], Evaluation],
        faults: Sequence[str],
        inject: Callable[[Sequence[str]], Evaluation],
    ) -> Evaluation:
        """The mission, or the faults that were asked for. Stalls need the mission to go on."""
        if self.settings.fault is None:
            return perform(launch)
        chosen, parts = self._chosen((*faults, stalls.FAULT), robot), []
        if lasting := [fault for fault in chosen if fault != stalls.FAULT]:
            parts.append(inject(lasting))
        if stalls.FAULT in chosen:
            seed = seed_for("stalls", self.settings.seed)
            pauses = stalls.Stalls(self.settings.stall_seconds, seed)
            prefix = f"{stalls.FAULT}-" if lasting else ""
            stalled = perform(lambda name: replace(launch(prefix + name), stalls=pauses))
            parts.append(pauses.judge(stalled))
        return _joined(parts)

    def _chosen(self, faults: Sequence[str], robot: str) -> Sequence[str]:
        if (fault := self.settings.fault) == "all":
            return faults
        chosen = [fault] if isinstance(fault, str) else list(dict.fromkeys(fault or ()))
        for fault in chosen:
            if fault not in faults:
                cause = ", whose policy runs on board" if fault == "policy_killed" else ""
                raise InputError(
                    f"fault={fault} does not apply to a {robot}{cause}. "
                    f"It has: {', '.join(faults)}."
                )
        return chosen

    def _launcher(
        self, robot: str, arguments: Mapping[str, str], limits: Mapping[str, float]
    ) -> Launcher:
        passed_on: tuple[str, ...] = ("twin=", "twin.", "moved=")
        if robot == "car":  # its twin holds the town
            passed_on += ("mission.",)
        keys = [word for word in self.overrides if word.lstrip("+~").startswith(passed_on)]
        keys.append(f"seed={self.settings.seed}")

        def launch(name: str) -> Launch:
            record = {"record": str(self.folder.resolve() / name)} if self.settings.record else {}
            return Launch(robot, {**arguments, **record}, keys, limits)

        return launch


def _of(bundle: Bundle) -> dict[str, str]:
    return {"bundle": str(bundle.folder.resolve())}


def _one_each(launch: Launcher, faults: Sequence[str]) -> list[tuple[str, Launch]]:
    return [(fault, launch(f"{fault}.mcap")) for fault in faults]


def _joined(parts: Sequence[Evaluation]) -> Evaluation:
    return Evaluation(
        {name: value for part in parts for name, value in part.metrics.items()},
        [plot for part in parts for plot in part.plots],
        next((part.animation for part in parts if part.animation), None),
        [failure for part in parts for failure in part.failures],
        [note for part in parts for note in part.notes],
        warnings=[warning for part in parts for warning in part.warnings],
    )
