"""An arm's slow work: its policy turns cameras and an instruction into chunks of joint targets."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from std_msgs.msg import Float64MultiArray, String
from trajectory_msgs.msg import JointTrajectory

from realward_hardware.bundle import NETWORK
from realward_hardware.errors import InputError
from realward_hardware.inference import Answer, InferenceService
from realward_hardware.instructions import Repertoire
from realward_hardware.manifest import MANIFEST, Manifest
from realward_hardware.recording import open_recorder
from realward_hardware.robots.arm import (
    INSTRUCTION_TEXT,
    JOINT_POSITION,
    JOINT_TARGET,
    trained_supply,
)
from realward_hardware.user_files import user_path
from realward_ros import node
from realward_ros.robots import arm_link
from realward_ros.slow_work import Work, start_service
from realward_ros.topics import instruction, messages
from realward_ros.topics.inputs import Inputs
from realward_ros.topics.table import CHUNKS, Table
from realward_ros.topics.topic import Binding

EXPORTED = "realward_hardware.inference.bundle_model:load"
TRAINED = "realward.families.arm.checkpoint_server:load"
MAX_INPUT_AGE, LOOSEST_INPUT_AGE = 0.3, 1.0  # s
HOLD_PERIOD = 0.1  # s between the empty chunks that hold the arm
NICENESS = 5  # below the driver, but unlike advice a chunk must come on time
TARGET, TEXT = JOINT_TARGET.name, INSTRUCTION_TEXT.name


class Chunking(Work):
    """Publishes a policy's chunks, each with the stamp of the `joint_states` that it answers."""

    problem_topic = "policy_problem"

    def __init__(self, program: node.Program) -> None:
        urdf = program.parameter("urdf", "")  # for the recording
        record, max_age = (
            program.parameter("record", ""),
            program.positive("max_input_age", MAX_INPUT_AGE, LOOSEST_INPUT_AGE),
        )
        decision_steps = program.parameter("decision_steps", 0)
        device, provider = program.parameter("device", "cpu"), program.parameter("provider", "cpu")
        encoder = program.parameter("encoder", "")
        Inputs.declare(program)
        if run := program.checkpoint():
            options = {"run": str(user_path(run)), "device": device}
            self.service, bundle = (
                start_service(program, TRAINED, options, NICENESS),
                arm_link.CHECKPOINT,
            )
            manifest = _described(self.service)
        else:
            bundle = program.bundle()
            manifest = bundle.manifest
            options = {"folder": str(bundle.folder), "checksum": manifest.checksums[NETWORK]}
            options |= {"provider": provider, "encoder": encoder}
            self.service = start_service(program, EXPORTED, options, NICENESS)
        _require_chunks(manifest, decision_steps)
        self._id = node.bundle_id(bundle)
        self._period = (decision_steps or manifest.decision_steps) / manifest.rate_hz

        # The model's process has the encoder, and so it is sent the sentence itself.
        channels = [c for c in manifest.inputs if c.name not in instruction.NAMES]
        self._instruction = None
        if len(channels) < len(manifest.inputs):
            self._instruction = instruction.Instruction(program, [INSTRUCTION_TEXT], None)
        self._repertoire = Repertoire.of(manifest)
        self._refusal, self._held_at = "", -math.inf
        if run and (supply := trained_supply(manifest)):  # which its driver cannot read
            publisher = program.publisher(Float64MultiArray, arm_link.SUPPLY_TOPIC, node.LATCHED)
            publisher.publish(Float64MultiArray(data=[float(volts) for volts in supply]))
        table = Table(program, manifest)
        self._inputs = Inputs(program, table, [*channels, JOINT_POSITION], max_age)
        self._binding = Binding(table[CHUNKS], manifest.outputs)
        self._chunks = program.publisher(self._binding.topic.kind, CHUNKS)
        self._due, self._unfit, self._mode, self._told = -math.inf, False, "", ""
        program.subscribe(String, "mode", self._on_mode, node.LATCHED)
        everything = (*manifest.inputs, *manifest.outputs)
        self._recorder = open_recorder(record, manifest, everything, "policy", urdf)

    def warning(self, now: float) -> str:
        """Tell the arm to hold while the newest sentence is refused, and return why."""
        if self._instruction and (text := self._instruction.text) != self._told:
            self._told, self._refusal = text, text and self._repertoire.refusal(text)
            if self._refusal:
                self._held_at = -math.inf
        if self._refusal and now - self._held_at >= HOLD_PERIOD:
            self._held_at, self._due, self._unfit = now, -math.inf, False
            message = JointTrajectory()
            message.header.frame_id = self._id
            self._chunks.publish(message)
        return self._refusal and f"holding still: {self._refusal}"

    def ask(self, now: float) -> None:
        """Ask for a chunk, if one is due and every input is fresh."""
        if now < self._due:
            return
        values: dict[str, Any] | None = self._inputs.values(now)
        told = self._instruction.values(now) if self._instruction else {}
        self._unfit = values is None or told is None
        if values is None or told is None:
            return
        values |= told
        on_schedule = now - self._due < self._period / 2
        self._due = (self._due if on_schedule else now) + self._period
        joints, arrivals = self._inputs.sensors[-1], self._inputs.arrivals(now)
        asked = (joints.stamp, now, self._mode, values, arrivals)
        self.service.submit(asked, values | {TEXT: self._told}, joints.arrived)

    def use(self, answer: Answer) -> None:
        """Record a chunk and publish it, unless its sentence has since been withdrawn."""
        (stamp, asked_at, mode, values, arrivals), reply = answer.id, dict(answer.reply or {})
        if self._recorder:
            self._recorder.note_mode(asked_at, mode)
            self._recorder.write_step(asked_at, values, np.zeros(0), reply, arrivals)
        if asked_at <= self._held_at:  # about a sentence that has been withdrawn
            return
        if not np.isfinite(reply[TARGET]).all():
            raise InputError("it gave NaN or infinity")
        message = self._binding.write(reply)
        messages.set_header(message, stamp, self._id)
        self._chunks.publish(message)

    def starved(self, now: float) -> bool:
        """Return whether an input or the instruction is missing or unusable."""
        untold = self._instruction is not None and self._instruction.values(now) is None
        return self._unfit or untold or self._inputs.any_silent(now)

    def problems(self, now: float) -> list[str]:
        """Return what is wrong with each input, and with the instruction."""
        untold = self._instruction.problem(now) if self._instruction else ""
        return [*self._inputs.problems(now), *filter(None, [untold])]

    def details(self) -> dict[str, str]:
        """Return the bundle, the instruction and the state of the recording."""
        recording = {"recording": self._recorder.problem or "on"} if self._recorder else {}
        return {
            "bundle": self._id,
            "instruction": self._told,
            "holding": self._refusal,
            **recording,
        }

    def close(self) -> None:
        """End the model's process, and finish the recording."""
        super().close()
        if self._recorder:
            self._recorder.close()

    def _on_mode(self, message: Any) -> None:
        self._mode, self._due = message.data, -math.inf  # after homing, the arm waits for a chunk


def _described(service: InferenceService) -> Manifest:
    """Only the model's process can open a checkpoint, which takes torch."""
    while not service.wait_ready(0):
        node.pause()
    service.submit(None, {"describe": True})
    if not (answers := service.wait()) or not (about := answers[0].reply):
        raise InputError(f"The model did not describe itself: {service.last_problem or answers}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, MANIFEST).write_text(about["manifest"], "utf-8")
        return Manifest.read(Path(folder))


def _require_chunks(manifest: Manifest, decision_steps: int) -> None:
    if not manifest.chunk_steps or [channel.name for channel in manifest.outputs] != [TARGET]:
        raise InputError(f"The policy gives no chunks of {TARGET}. Run it with policy_node.")
    if manifest.state_size:
        raise InputError("The policy has a memory, which a lost answer would spoil.")
    if not 0 <= decision_steps <= manifest.chunk_steps:
        raise InputError(
            f"The parameter decision_steps is {decision_steps}; a chunk has {manifest.chunk_steps}."
        )
