"""`realward export`: writes a bundle, but only of formats that agree with the trained policy."""

import dataclasses
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.torch
import torch

from realward.artifacts import bundle_paths, folders, inputs, results, sources
from realward.experiment import composition
from realward.experiment.settings import Episodes, Seed, seed_for, typed
from realward.families.quadrotor import firmware
from realward.training.initial_weights import WEIGHTS
from realward_hardware.bundle import NETWORK, TEST_VECTORS, Bundle, checksum
from realward_hardware.channels import Channel, require_channels
from realward_hardware.drivers.crazyflie.firmware import app, microcontroller
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.runtime import TOLERANCE, Network, checked_network
from realward_policies.export import check
from realward_policies.export.c_compiler import UnsupportedGraphError
from realward_policies.export.c_runner import CRunner, find_compiler
from realward_policies.export.c_source import SOURCE, to_c
from realward_policies.export.onnx_graph import to_onnx
from realward_policies.policy import Policy
from realward_sim.interfaces import Evaluation, Settings

VECTOR_EVERY = 20  # steps of the check; takes in both of its resets
MOST_EPISODES = 50  # by default, in evaluating a policy that has no scores


class ExportSettings(Settings):
    policy: str
    out: str | None
    c: bool | Literal["auto"]
    firmware: bool | Literal["auto"] = "auto"
    propellers: str | None = None
    mass: float | None = None
    mcu: bool = False
    episodes: Episodes | None = None
    moved: str | None = None
    seed: Seed
    plugins: list[str]


@dataclass(frozen=True)
class Export:
    manifest: Manifest
    files: dict[str, bytes]
    evaluation: Evaluation
    kept: inputs.Inputs = dataclasses.field(default_factory=inputs.Inputs)

    def write(self, folder: Path) -> None:
        """The manifest comes last, so a folder that has one is whole."""
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        self.kept.keep_in(folder)
        checksums = {name: checksum(name, content) for name, content in self.files.items()}
        dataclasses.replace(self.manifest, checksums=checksums).write(folder)

    def deliver(self, folder: Path) -> None:
        """Write it, unless a check failed, and print the notes."""
        if not self.evaluation.failures:
            self.write(folder)
        for note in self.evaluation.notes:
            print(note)


def run(overrides: Sequence[str]) -> None:
    source = sources.open_policy(overrides)
    label = f"bundle-{source.experiment.name}"
    notes: list[str] = []
    if isinstance(source.content, Policy) and source.content.spec.terms:
        from realward.importing import isaac_run  # it loads MuJoCo

        source, overrides, notes = isaac_run.for_export(source, overrides)
    elif any(word.startswith("robot=") for word in overrides):
        raise InputError("robot= is for a run of a manager-based task with sim=isaaclab.")
    settings = typed(ExportSettings, composition.compose("export", overrides))
    folders.choose_folder(settings.out, "")  # refuse before the slow part
    build, note = _firmware_build(source, settings)
    if settings.mcu:
        microcontroller.require_tools()
    _require_exportable(source)
    if settings.episodes or source.manifest.scores is None:
        source = scored(source, settings.episodes)
    if build and source.manifest.warning and settings.firmware is not True:
        if _insists(settings):
            raise InputError(f"{source.manifest.warning} For firmware all the same: firmware=true")
        build, note = None, "So the bundle has no firmware. For it all the same: firmware=true"
    export = prepare(source, settings.seed, True if _insists(settings) else settings.c)
    if build and SOURCE not in export.files:
        build, note = None, "The bundle has no firmware, because it has no C."
    export.evaluation.notes.extend(filter(None, [*notes, note]))
    if build and not export.evaluation.failures:
        _add_firmware(export, build, settings.mcu)
    with folders.new_folder(settings.out, label) as folder:
        export.deliver(folder)
        conclude(folder, "export", export, settings.model_dump())


def conclude(folder: Path, verb: str, export: Export, config: Mapping[str, Any]) -> None:
    """The result lies in the bundle, so it too has only the last part of each path."""
    short = bundle_paths.command_without_paths(config)
    results.conclude(folder, verb, verb.capitalize(), export.evaluation, short)


def scored(source: sources.Source, episodes: int | None = None) -> sources.Source:
    """The policy with the scores of a fresh evaluation on its own task."""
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
    provenance = {**source.manifest.provenance, "scores": scores}
    manifest = dataclasses.replace(source.manifest, provenance=provenance)
    return dataclasses.replace(source, manifest=manifest)


def _require_exportable(source: sources.Source) -> None:
    if not (isinstance(source.content, Bundle) or source.content.exportable):
        raise InputError(
            f"model={source.experiment.model.kind} is too large to export. inference_node serves "
            "it from its run folder: see docs/vla.md."
        )


def prepare(
    source: sources.Source, seed: int, c: bool | Literal["auto"], original: Policy | None = None
) -> Export:
    """Make each format and check it. From a bundle, the reference is its own verified graph; for
    a policy that is a translation, it is the `original`."""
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
        files = {name: source.content.files[name] for name in (NETWORK, TEST_VECTORS)}
        files |= {name: held for name, held in source.content.files.items() if name == WEIGHTS}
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


def _insists(settings: ExportSettings) -> bool:
    """Whoever names the vehicle, or asks for the proof, is not content with a note."""
    named = settings.propellers is not None or settings.mass is not None
    return settings.firmware is True or settings.mcu or named


def _firmware_build(
    source: sources.Source, settings: ExportSettings
) -> tuple[app.Build | None, str | None]:
    """The vehicle to write a controller app for, or else any note on why there is none."""
    if _insists(settings) and False in (settings.firmware, settings.c):
        raise InputError(
            "firmware=true, propellers=, mass= and mcu=true all need the firmware and its C. "
            "Leave out firmware=false and c=false."
        )
    expected = settings.firmware and source.manifest.robot_family == "quadrotor"
    if not (expected or _insists(settings)):
        return None, None
    stored = app.Build.of(source.content) if isinstance(source.content, Bundle) else None
    if stored and settings.propellers is None:
        build = app.Build.choose(
            stored.propellers, stored.mass if settings.mass is None else settings.mass
        )
    else:
        named = app.DEFAULT_PROPELLERS if settings.propellers is None else settings.propellers
        build = app.Build.choose(named, settings.mass)
    reason = app.unfit(source.manifest) or firmware.untrained_for(source.experiment.robot, build)
    if reason and _insists(settings):
        raise InputError(f"There can be no Crazyflie firmware for this policy, because {reason}.")
    return (None, f"The bundle has no firmware, because {reason}.") if reason else (build, None)


def _add_firmware(export: Export, build: app.Build, mcu: bool) -> None:
    files, manifest, found = export.files, export.manifest, export.evaluation
    files |= app.app_files(manifest, files, build)
    found.notes.append(
        f"firmware/ is for a Crazyflie of {1000 * build.mass:g} g with {build.propellers} "
        "propellers. For another, set mass= and propellers=."
    )
    if not mcu:
        return
    with np.load(io.BytesIO(files[TEST_VECTORS]), allow_pickle=False) as vectors:
        network = Network(files[NETWORK], manifest)
        proof = microcontroller.prove(files, build, manifest, network, dict(vectors))
    figures = {f"mcu_{name}": value for name, value in dataclasses.asdict(proof).items()}
    found.metrics.update(figures)
    found.failures.extend(
        f"{name} is {results.shown(figures[name])}, over the limit of {results.shown(limit)}, so "
        "no bundle was written."
        for name, limit in ({"mcu_error": TOLERANCE} | microcontroller.BUDGET).items()
        if not figures[name] < limit
    )


def _packed(comparison: check.Comparison) -> bytes:
    file = io.BytesIO()
    rows = {name: values[::VECTOR_EVERY] for name, values in comparison.vectors.items()}
    np.savez_compressed(file, **rows)  # type: ignore[arg-type]
    return file.getvalue()
