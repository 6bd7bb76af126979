"""`realward export`: writes a bundle, but only of formats that agree with the trained policy."""

import dataclasses
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from realward import composition, folders, results, sources
from realward.experiment import Seed, seed_for, typed
from realward_hardware.bundle import NETWORK, TEST_VECTORS, Bundle, checksum
from realward_hardware.channels import require_channels
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.runtime import TOLERANCE, Network, checked_network
from realward_policies.export import check
from realward_policies.export.c_compiler import UnsupportedGraphError
from realward_policies.export.c_runner import CRunner, find_compiler
from realward_policies.export.c_source import to_c
from realward_policies.export.onnx_graph import to_onnx
from realward_sim.interfaces import Evaluation, Settings

VECTOR_EVERY = 20  # steps of the check; takes in both of its resets


class ExportSettings(Settings):
    policy: str
    out: str | None
    c: bool | Literal["auto"]
    seed: Seed
    plugins: list[str]


@dataclass(frozen=True)
class Export:
    manifest: Manifest
    files: dict[str, bytes]
    evaluation: Evaluation

    def write(self, folder: Path) -> None:
        """The manifest comes last, so a folder that has one is whole."""
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        checksums = {name: checksum(name, content) for name, content in self.files.items()}
        dataclasses.replace(self.manifest, checksums=checksums).write(folder)


def run(overrides: Sequence[str]) -> None:
    source = sources.open_policy(overrides)
    settings = typed(ExportSettings, composition.compose("export", overrides))
    folders.choose_folder(settings.out, "")  # refuse before the slow part
    export = prepare(source, settings.seed, settings.c)
    with folders.new_folder(settings.out, f"bundle-{source.experiment.name}") as folder:
        if not export.evaluation.failures:
            export.write(folder)
        for note in export.evaluation.notes:
            print(note)
        results.conclude(folder, "export", "Export", export.evaluation, settings.model_dump())


def prepare(source: sources.Source, seed: int, c: bool | Literal["auto"]) -> Export:
    """Make each format and check it. From a bundle, the reference is its own verified graph."""
    manifest = source.manifest
    task = source.experiment.make_task(torch.device("cpu"))
    source.require_fit(task.spec)
    if robot := task.spec.robot:
        require_channels(manifest.inputs, robot.inputs, f"a real {robot.name}")

    reference: check.Graph
    runners: dict[str, check.Runner] = {}
    if isinstance(source.content, Bundle):
        files = {name: source.content.files[name] for name in (NETWORK, TEST_VECTORS)}
        reference = checked_network(source.content)
    else:
        files, reference = {NETWORK: to_onnx(source.content)}, check.torch_graph(source.content)
        runners["onnx"] = check.GraphRunner(Network(files[NETWORK], manifest), manifest.state_size)

    found = Evaluation({"tolerance": TOLERANCE})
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
        if comparison.error > TOLERANCE:
            found.failures.append(
                f"The {name} export differs from the trained policy by {comparison.error:.2g} at "
                f"step {comparison.step} (tolerance {TOLERANCE:g}), so no bundle was written."
            )
    return Export(manifest, files, found)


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
