"""`realward export`: writes a bundle, but only of formats that agree with the trained policy."""

import dataclasses
import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
import safetensors.torch
import torch

from realward import registry
from realward.artifacts import bundle_paths, folders, inputs, results, sources
from realward.experiment.keys import Keys
from realward.experiment.settings import Episodes, Seed, seed_for, settings_from
from realward.training.initial_weights import WEIGHTS
from realward_hardware.bundle import NETWORK, TEST_VECTORS, Bundle, checksum
from realward_hardware.channels import Channel, require_channels
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.runtime import TOLERANCE, Network, checked_network
from realward_policies.export import check
from realward_policies.export.c_compiler import UnsupportedGraphError
from realward_policies.export.c_runner import CRunner
from realward_policies.export.c_source import SOURCE, to_c
from realward_policies.export.onnx_graph import to_onnx
from realward_policies.policy import Policy
from realward_sim import terms
from realward_sim.interfaces import Evaluation, Settings
from realward_sim.interfaces.c_builder import find_compiler

VECTOR_EVERY = 20  # steps of the check; takes in both of its resets
MOST_EPISODES = 50  # by default, in evaluating a policy that has no scores
Choice = bool | Literal["auto"]
"""Whether to write a part: true is the part or an error, and auto is the part or a note."""


class ExportSettings(Settings):
    """The keys of `realward export`, which `configs/export.yaml` explains."""

    policy: str
    out: str | None
    c: Choice
    firmware: Choice
    propellers: str | None
    mass: float | None
    mcu: bool
    episodes: Episodes | None
    moved: str | None
    seed: Seed
    plugins: list[str]

    @property
    def needs_firmware(self) -> bool:
        """Whether a key asks for firmware, so that a bundle without it would be an error."""
        names_vehicle = self.propellers is not None or self.mass is not None
        return self.firmware is True or self.mcu or names_vehicle


@dataclass(frozen=True)
class ExportJob:
    """An export: its settings, the policy, and any notes on how that was translated."""

    settings: ExportSettings
    source: sources.Source
    label: str  # of the default output folder
    notes: list[str]


@dataclass(frozen=True)
class Export:
    """A bundle in memory, with the results of its checks."""

    manifest: Manifest
    files: dict[str, bytes]
    evaluation: Evaluation
    kept: inputs.Inputs = dataclasses.field(default_factory=inputs.Inputs)

    def write(self, folder: Path) -> None:
        """Writes the bundle. The manifest comes last, so a folder that has one is complete."""
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        self.kept.keep_in(folder)
        checksums = {name: checksum(name, content) for name, content in self.files.items()}
        dataclasses.replace(self.manifest, checksums=checksums).write(folder)

    def deliver(
        self, verb: str, out: str | None, label: str, command: Mapping[str, Any]
    ) -> results.Result:
        """Writes the result into a new folder, and the bundle too unless a check failed."""
        with folders.new_folder(out, label) as folder:
            if not self.evaluation.failures:
                self.write(folder)
            for note in self.evaluation.notes:
                print(note)
            config = bundle_paths.command_without_paths(command)  # the result lies in the bundle
            return results.finish(folder, verb, verb.capitalize(), self.evaluation, config)


class Firmware(Protocol):
    """What a family's `firmware` returns, when called with a `Source` and the `ExportSettings`."""

    unfit: str | None
    """Why this policy cannot run on board, if it cannot."""

    def add_to(self, export: Export) -> None:
        """Adds the firmware's files and checks to an export that has the policy's C."""


def parse(keys: Keys) -> ExportJob:
    """Opens `policy=`, and checks the other keys of `export`."""
    source = sources.open_policy(keys)
    label = f"bundle-{source.experiment.name}"
    notes: list[str] = []
    if isinstance(source.content, Policy) and source.content.spec.terms:
        from realward.importing import isaac_run  # it loads MuJoCo

        source, keys, notes = isaac_run.for_export(source, keys)
    elif "robot" in keys:
        raise InputError("robot= is for a run of a manager-based task with sim=isaaclab.")
    settings = settings_from(ExportSettings, "export", keys)
    if settings.needs_firmware and False in (settings.firmware, settings.c):
        raise InputError(
            "firmware=true, propellers=, mass= and mcu=true all need the firmware and its C. "
            "Leave out firmware=false and c=false."
        )
    return ExportJob(settings, source, label, notes)


def run(job: ExportJob) -> results.Result:
    """Scores the policy if it has no scores, checks each format, and writes the bundle."""
    settings, source = job.settings, job.source
    folders.choose_folder(settings.out, "")  # refuse before the slow part
    firmware, note = _firmware_for(source, settings)
    _require_exportable(source)
    if settings.episodes or source.manifest.scores is None:
        source = scored(source, settings.episodes)
    if firmware and source.manifest.warning and settings.firmware is not True:
        if settings.needs_firmware:
            raise InputError(f"{source.manifest.warning} For firmware all the same: firmware=true")
        firmware, note = None, "So the bundle has no firmware. For it all the same: firmware=true"
    export = prepare(source, settings.seed, settings.needs_firmware or settings.c)
    if firmware and SOURCE not in export.files:
        firmware, note = None, "The bundle has no firmware, because it has no C."
    export.evaluation.notes.extend(filter(None, [*job.notes, note]))
    if firmware and not export.evaluation.failures:
        firmware.add_to(export)
    return export.deliver("export", settings.out, job.label, settings.model_dump())


def _firmware_for(
    source: sources.Source, settings: ExportSettings
) -> tuple[Firmware | None, str | None]:
    """The firmware to write, or else any note on why there is none."""
    offered = registry.family(source.manifest.robot_family).firmware
    if settings.needs_firmware and not offered:
        robots = [name for f in registry.families().values() if f.firmware for name in f.robots]
        raise InputError(
            f"There is no firmware for the robot {source.manifest.robot!r}, only for: "
            f"{', '.join(robots)}."
        )
    if not (offered and settings.firmware):
        return None, None
    firmware: Firmware = registry.resolve(offered)(source, settings)
    if not firmware.unfit:
        return firmware, None
    if settings.needs_firmware:
        raise InputError(f"There can be no firmware for this policy, because {firmware.unfit}.")
    return None, f"The bundle has no firmware, because {firmware.unfit}."


def scored(source: sources.Source, episodes: int | None = None) -> sources.Source:
    """Returns the policy with the scores of a fresh evaluation on its own task."""
    experiment, cpu = source.experiment, torch.device("cpu")
    episodes = episodes or min(experiment.eval_episodes, MOST_EPISODES)
    earlier = source.manifest.scores
    if earlier and not earlier["passed"] and episodes < earlier["episodes"]:
        raise InputError(
            f"The policy failed over {earlier['episodes']} episodes, which episodes={episodes} "
            "cannot overturn. Give at least as many, or leave it out."
        )
    print(f"Evaluating the policy on {episodes:,} episodes, for the bundle's scores.", flush=True)
    task, seed = source.make_task(cpu), seed_for("evaluation", experiment.seed)
    evaluation = task.evaluate(source.controller(task.spec, cpu), episodes, seed)
    scores = results.scores(evaluation) | {"episodes": episodes}
    if left_out := terms.left_out_warnings(experiment.task):
        scores["warnings"] = left_out
    provenance = {**source.manifest.provenance, "scores": scores}
    manifest = dataclasses.replace(source.manifest, provenance=provenance)
    return dataclasses.replace(source, manifest=manifest)


def _require_exportable(source: sources.Source) -> None:
    if not (isinstance(source.content, Bundle) or source.content.exportable):
        raise InputError(
            f"model={source.experiment.model.kind} is too large to export. inference_node serves "
            "it from its run folder: see docs/vla.md."
        )


def prepare(source: sources.Source, seed: int, c: Choice, original: Policy | None = None) -> Export:
    """Makes each format in memory, and checks it against a reference in the simulator.

    The reference is the trained policy, or the `original` of one that was translated. For a bundle
    that is exported again, it is that bundle's verified graph.
    """
    _require_exportable(source)
    task = source.make_task(torch.device("cpu"))
    source.require_fit(task.spec)
    kept = source.inputs.completed(source.experiment)
    manifest = bundle_paths.manifest_without_paths(source.manifest, source.experiment, kept)
    if robot := task.spec.robot:
        require_channels(manifest.inputs, robot.inputs, f"a real {robot.name}")

    reference: check.Graph
    runners: dict[str, check.Runner] = {}
    if isinstance(source.content, Bundle):
        stored = source.content.files
        files = {name: stored[name] for name in (NETWORK, TEST_VECTORS, WEIGHTS) if name in stored}
        reference = checked_network(source.content)
    else:
        files = {NETWORK: to_onnx(source.content)}
        reference = check.torch_graph(original or source.content)
        runners["onnx"] = check.GraphRunner(Network(files[NETWORK], manifest), manifest.state_size)
        if source.content.ships_weights:
            files[WEIGHTS] = safetensors.torch.save(source.content.state_dict())

    found = Evaluation({"tolerance": TOLERANCE})
    if manifest.scores and manifest.warning:
        found.notes.append(f"Warning: {manifest.warning}")
    found.notes.extend(
        f"{key} is too large to keep in the bundle, which names it by its content. To evaluate "
        f"the bundle, add moved=PATH for {held.record.name}."
        for key, held in kept.by_key.items()
        if not held.record.kept
    )
    try:
        if c:
            c_files, runner = _c_format(files[NETWORK], manifest)
            files, runners["c"] = files | c_files, runner
            found.metrics["c_memory_bytes"] = runner.memory_bytes
    except UnsupportedGraphError as reason:
        if c is True:
            raise InputError(f"c=true, but this policy cannot be written as C: {reason}.") from None
        found.notes.append(f"The bundle has no C, because {reason}.")

    for name, candidate in runners.items():
        env = task.make_env(1, seed_for("export", seed))
        comparison = check.compare(candidate, reference, env, manifest)
        found.metrics.update({"check_steps": check.STEPS, f"{name}_error": comparison.error})
        files.setdefault(TEST_VECTORS, _packed(comparison))
        if name == "onnx" and "imported" in manifest.provenance:
            _note_limits(comparison, manifest.outputs[0], found)
        if comparison.error > TOLERANCE:
            found.failures.append(
                f"The {name} export differs from the trained policy by {comparison.error:.2g} at "
                f"step {comparison.step} (tolerance {TOLERANCE:g}), so no bundle was written."
            )
    return Export(manifest, files, found, kept)


def _note_limits(comparison: check.Comparison, target: Channel, found: Evaluation) -> None:
    """Other trainers let a target pass its joint's limit, for more torque from a soft PD loop."""
    values = comparison.vectors[target.name]
    low, high = np.array([target.low, target.high], np.float32)
    held = (values <= low) | (values >= high)
    share = found.metrics["steps_at_a_limit"] = float(held.any(axis=1).mean())
    if share:
        found.notes.append(
            f"On {share:.1%} of the check's steps a target was held at its joint's limit, most "
            f"often {target.labels[held.sum(axis=0).argmax()]}'s. The original may pass that "
            "limit, and so push harder than the bundle. Rehearse before you run it."
        )


def _c_format(graph: bytes, manifest: Manifest) -> tuple[dict[str, bytes], CRunner]:
    compiler = find_compiler()
    if compiler is None:
        raise UnsupportedGraphError("there is no C compiler to check it (install one, or set CC)")
    files = to_c(graph, manifest)
    return files, CRunner(files, manifest, compiler)


def _packed(comparison: check.Comparison) -> bytes:
    file = io.BytesIO()
    rows = {name: values[::VECTOR_EVERY] for name, values in comparison.vectors.items()}
    np.savez_compressed(file, **rows)  # type: ignore[arg-type]
    return file.getvalue()
