"""An arm's rehearsal: carry out instructions through the real driver, while chunks come late."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from typing_extensions import override

from realward.artifacts.sources import BundleController
from realward.families.arm.lockstep import ArmLockstep, Episode, Infer
from realward.rehearsal.lockstep import recorded_step
from realward.rehearsal.mission import Mission, TwinMaker, only_injects_faults, require_kind
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Array, Values, require_channels
from realward_hardware.drivers.so101.calibration import RADIANS_PER_COUNT
from realward_hardware.drivers.so101.driver import require_bundle
from realward_hardware.errors import CheckError, InputError
from realward_hardware.instructions import Repertoire
from realward_hardware.recording.writer import Recorder
from realward_hardware.robots import arm
from realward_hardware.runtime import PolicyRunner
from realward_hardware.safety.arm import ArmLimits
from realward_hardware.safety.supervisor import Mode
from realward_hardware.sentences import open_encoder
from realward_sim.arm.holding import held_warnings, within_repertoire
from realward_sim.arm.judge import arm_moved
from realward_sim.arm.layouts import Layout
from realward_sim.arm.scene import attempt_scores, layout_scene
from realward_sim.arm.settings import SKILLS
from realward_sim.arm.task import ArmTaskSettings, below_floor, success_metrics
from realward_sim.arm.twin.so101 import CPU, ArmTwin
from realward_sim.interfaces import (
    Clip,
    Command,
    Evaluation,
    IdleKeys,
    Plot,
    Series,
    Settings,
    SimSettings,
    estimates,
    typical_and_worst,
)

MOST_REASONS = 5  # episodes in the list of stops
TURNS = 6  # seeds after which the skills' turns repeat, however many skills there are
Share = Annotated[float, Field(ge=0, le=1)]
_NOTE = (
    "training_success_rate is the same bundle's on the same layouts in the training simulator, "
    "with no latency. Steps are in rad per tick: max_join_step is what the servos were sent, and "
    "max_requested_join_step what the chunks asked for. The twin is a simulation, not an arm."
)


class Limits(Settings):
    """The supervisor's limits on each joint, in rad/s and rad."""

    max_speed: Annotated[float, Field(ge=0.1, le=arm.SPEED_LIMIT)]
    max_tracking_error: Annotated[float, Field(gt=0, le=1)]


class PassMarks(Settings):
    """The least success rate, and the most by which it may fall short of training's."""

    success_rate: Share
    success_loss: Share


class ManipulateMission(Mission):
    """Carry out instructions, and compare with the training simulator on the same layouts."""

    episodes: Annotated[int, Field(ge=1, le=2000)]
    seconds: Annotated[float, Field(gt=0, le=600)]
    latency: Annotated[float, Field(ge=0, le=10)]
    limits: Limits
    pass_marks: PassMarks

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if only_injects_faults(command):
            yield ["episodes", "seconds", "pass_marks"], "fault trials take the mission's place"

    def layout_seed(self, seed: int, episode: int) -> int:
        """The seed of the layout and the skill that `eval` gives this episode."""
        return seed - seed % TURNS + episode

    @override
    def run(
        self, bundle: Bundle, make_twin: TwinMaker, seed: int, recorder: Recorder | None = None
    ) -> Evaluation:
        manifest, limits = bundle.manifest, ArmLimits(**self.limits.model_dump())
        require_bundle(manifest)
        if not manifest.chunk_steps:
            raise InputError("The arm's mission needs a policy that gives chunks.")
        policy, encoder, episodes, layouts = PolicyRunner(bundle), open_encoder(manifest), [], []
        repertoire = Repertoire.of(manifest)
        for number in range(self.episodes):
            twin = require_kind(make_twin(number), ArmTwin)
            require_channels(manifest.inputs, twin.robot.inputs, "the twin")
            with ArmLockstep(twin, limits, manifest=manifest) as lockstep:
                if refusal := lockstep.arm():
                    raise CheckError(f"The arm did not reach its home pose: {refusal}.")
                words = twin.new_layout(self.layout_seed(seed, number))
                infer = None
                if not repertoire.refusal(words):
                    infer = _inference(policy, encoder.encode([words])[0], lockstep, recorder)
                episodes.append(lockstep.attempt(manifest, infer, self.latency, self.seconds))
            layouts.append(twin.layout)
        reference = self.training_success_rate(bundle, twin, seed)
        evaluation = self.judge(episodes, layouts, reference, manifest.rate_hz)
        warnings = held_warnings(repertoire, [layout.instruction for layout in layouts])
        return dataclasses.replace(evaluation, warnings=warnings)

    def reference_task(self, twin: ArmTwin) -> ArmTaskSettings:
        """Training's task without servo delay, which would lower the twin's pass mark."""
        values = twin.settings.tabletop.model_dump()
        if (servos := values["randomise"]["servos"])["delay"]:
            servos["delay"] = (0.0, 0.0)  # still drawn, so that the layouts stay the twin's
        return ArmTaskSettings.model_validate(values | {"episode_seconds": self.seconds})

    def training_success_rate(self, bundle: Bundle, twin: ArmTwin, seed: int) -> float:
        """The bundle's success rate on the mission's layouts in the training simulator."""
        task = self.reference_task(twin).build(twin.arm, SimSettings(kind="mujoco"), CPU)
        controller = within_repertoire(BundleController(bundle, CPU), bundle.manifest)
        first = self.layout_seed(seed, 0)
        return task.evaluate(controller, self.episodes, first).metrics["success_rate"]

    def judge(
        self, episodes: Sequence[Episode], layouts: Sequence[Layout], reference: float, rate: float
    ) -> Evaluation:
        """Score episodes logged at `rate` Hz against training's success rate, `reference`."""
        success = np.array([episode.success for episode in episodes])
        skills = np.array([layout.skill for layout in layouts])
        stops = [f"Episode {n} was stopped: {e.stop}." for n, e in enumerate(episodes, 1) if e.stop]
        sent, asked = (_join_steps(episodes, name) for name in ("joint_goal", "target"))
        moved = [bool(arm_moved(torch.from_numpy(e.log["joint_position"]))) for e in episodes]
        metrics = success_metrics(success) | {
            "training_success_rate": reference,
            "arm_moved_rate": estimates.rate(moved),
            "episodes": len(episodes),
            "stops": len(stops),
            "dry_ticks": int(sum(episode.log["dry"].sum() for episode in episodes)),
            "max_join_step": float(sent.max(initial=0)),
            "max_requested_join_step": float(asked.max(initial=0)),
            "step_limit": self.limits.max_speed / rate,
        }
        for skill in (skill for skill in SKILLS if skill in skills):
            metrics[f"{skill}_success_rate"] = estimates.rate(success[skills == skill])
        clips = typical_and_worst(
            attempt_scores(success, np.array([len(e.log["qpos"]) for e in episodes])),
            lambda n: Clip(layout_scene(layouts[n]), {"qpos": episodes[n].log["qpos"]}, rate),
        )
        plots = _plots(episodes[0].log, sent, asked, metrics["step_limit"], rate)
        failures = [*self._missed(metrics), *stops[:MOST_REASONS]]
        return Evaluation(metrics, plots, clips, failures, [_NOTE])

    def _missed(self, metrics: dict[str, float]) -> list[str]:
        marks = self.pass_marks
        missed = below_floor(metrics, marks.success_rate)
        rate, reference = metrics["success_rate"], metrics["training_success_rate"]
        if reference - rate > marks.success_loss + 1e-9:
            missed.append(
                f"success_rate is {rate:.3g}, more than {marks.success_loss:g} below the training "
                f"simulator's {reference:.3g}."
            )
        if metrics["dry_ticks"]:
            missed.append(
                f"The queue ran dry for {metrics['dry_ticks']} ticks: the chunks are too short for "
                f"a latency of {self.latency:g} s."
            )
        step, limit = metrics["max_join_step"], metrics["step_limit"]
        if step > limit + RADIANS_PER_COUNT:
            missed.append(f"A goal jumped by {step:.3g} rad at a join (limit {limit:.3g}).")
        return missed


def _inference(
    policy: PolicyRunner, words: Array, lockstep: ArmLockstep, recorder: Recorder | None
) -> Infer:
    def infer(seen: Values) -> Values:
        text = arm.text_as_channel(lockstep.twin.instruction)
        inputs = {**seen, arm.INSTRUCTION.name: words, arm.INSTRUCTION_TEXT.name: text}
        return recorded_step(policy, inputs, recorder, lockstep.time, Mode.ACTIVE)

    policy.reset()
    return infer


def _join_steps(episodes: Sequence[Episode], name: str) -> Array:
    """The largest joint's, from the tick before each join. A stop's own braking is left out."""
    steps = []
    for episode in episodes:
        rows = slice(None, -1 if episode.stop else None)
        moves = np.abs(np.diff(episode.log[name][rows], axis=0)).max(axis=1, initial=0)
        steps.append(moves[episode.log["join"][rows][1:]])
    return np.concatenate(steps)


def _plots(log: Values, sent: Array, asked: Array, limit: float, rate: float) -> list[Plot]:
    times = np.arange(len(log["queued"])) / rate
    joints = [Series(name, times, log["joint_position"][:, n]) for n, name in enumerate(arm.JOINTS)]
    goals = [Series("", times, goal, faint=True) for goal in log["joint_goal"].T]
    shares = (np.arange(len(sent)) + 1) / max(len(sent), 1)
    joins = [
        Series("asked for", np.sort(asked), shares),
        Series("sent to the servos", np.sort(sent), shares),
        Series("speed limit", np.full(2, limit), np.arange(2), dashed=True),
    ]
    queue = [Series("queued", times, log["queued"])]
    return [
        Plot("First episode: joints, and their goals in grey", "time (s)", "rad", goals + joints),
        Plot("First episode: the queue", "time (s)", "steps left", queue),
        Plot("Steps at the joins of chunks", "rad per tick", "share of joins below it", joins),
    ]
