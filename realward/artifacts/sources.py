"""Finds what `policy=` names: a run, a checkpoint, a bundle or a pretrained bundle."""

import dataclasses
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from realward import registry
from realward.artifacts import bundle_paths, checkpoints, migrations, scores, stand_ins
from realward.artifacts.inputs import Inputs, require_same_actions
from realward.experiment.catalogue import pretrained
from realward.experiment.keys import Keys
from realward.experiment.settings import Experiment, typed
from realward.families import Scripted
from realward_hardware.bundle import Bundle
from realward_hardware.channels import NEXT_STATE, STATE, require_channels
from realward_hardware.errors import InputError, suggest
from realward_hardware.manifest import MANIFEST, Manifest
from realward_hardware.robots import INSTRUCTION
from realward_hardware.runtime import checked_network
from realward_hardware.sentences import PROBE_TOLERANCE
from realward_hardware.user_files import user_path
from realward_policies.policy import Policy
from realward_policies.sequence import OpenLoopController, controller_for, one_step_chunks
from realward_sim import terms
from realward_sim.interfaces import Controller, EnvSpec, Task, Tensors


@dataclass(frozen=True)
class Source:
    """A trained policy. `manifest` describes its channels whether it is exported yet or not.

    `experiment` names each input file where it is now. Before reading one, call `inputs.require`.
    """

    name: str
    experiment: Experiment
    manifest: Manifest
    content: Policy | Bundle
    inputs: Inputs = field(default_factory=Inputs)

    @property
    def unchecked(self) -> list[str]:
        """Each `key=path` of an input whose content was not recorded in training."""
        recorded = "inputs" in self.manifest.provenance
        return [] if recorded else self.inputs.unchecked(self.experiment)

    def make_task(self, device: torch.device) -> Task:
        """The task that it was trained on."""
        self.inputs.require(self.experiment.to_json())
        task = self.experiment.make_task(device)
        if isinstance(self.content, Policy):
            require_same_actions(self.content.spec, task.spec, self.unchecked)
        return task

    def controller(
        self, spec: EnvSpec, device: torch.device, length: int | None = None
    ) -> Controller:
        """A controller for a task with this `spec`, which must fit the policy.

        It plays `length` steps per observation; by default, as many as it was made for.
        """
        self.require_fit(spec)
        return self.unchecked_controller(device, length)

    def unchecked_controller(self, device: torch.device, length: int | None = None) -> Controller:
        """Like `controller`, for a caller who supplies the channels itself."""
        if isinstance(self.content, Policy):
            controller = controller_for(self.content, device, length)
        else:
            controller = BundleController(self.content, device, length)
        wrap = registry.family(self.manifest.robot_family).wrap_controller
        return registry.resolve(wrap)(controller, self.manifest) if wrap else controller

    def require_fit(self, spec: EnvSpec) -> None:
        """Raises InputError unless a task has the policy's channels, rate and sentence encoder."""
        read = [channel.name for channel in self.manifest.inputs]
        terms.require_channel_terms(self.experiment.task, read, spec)
        require_channels(self.manifest.inputs, spec.observations, "this task")
        require_channels(self.manifest.commands, spec.actions, "this task")
        trained, offered = self.manifest.encoder, spec.encoder
        embeddings = [record.embedding for record in (trained, offered) if record]
        if trained and offered and np.ptp(embeddings, axis=0).max() > PROBE_TOLERANCE:
            raise InputError(
                f"task.encoder={offered.name} is not the sentence encoder that the policy was "
                f"trained with, {trained.name}."
            )
        if self.manifest.rate_hz != spec.rate_hz:
            raise InputError(
                f"The policy runs at {self.manifest.rate_hz:g} Hz, but task.rate_hz is "
                f"{spec.rate_hz:g}. Its memory counts in steps, so the two must be equal."
            )


def scripted(name: str) -> Scripted | None:
    """The rule-based policy of this name, unless a folder of the user's has that name too."""
    return None if _holds_policy(user_path(name)) else registry.merged("scripted").get(name)


def names_code(name: str) -> bool:
    """Whether `name` is of the form MODULE:CLASS, and no path."""
    dotted = r"(?!\d)\w+(\.(?!\d)\w+)*"
    return bool(re.fullmatch(f"{dotted}:{dotted}", name)) and not user_path(name).exists()


def path_of(name: str) -> Path:
    """Where a policy lies. A folder of the user's comes before a pretrained bundle of its name."""
    path = user_path(name)
    return path if _holds_policy(path) else pretrained().get(name, path)


def _is_run(path: Path) -> bool:
    return path.is_file() or (path / checkpoints.FOLDER).is_dir() or (path / "config.yaml").exists()


def _holds_policy(path: Path) -> bool:
    return _is_run(path) or (path / MANIFEST).exists()


def open_policy(keys: Keys) -> Source:
    """Open `policy=`, with the modules of `plugins=` loaded and the inputs of `moved=` found."""
    name = keys.text("policy")
    if not name:
        raise InputError(
            "policy= is needed: a run folder, a bundle folder, or a pretrained name "
            f"({', '.join(pretrained())})."
        )
    registry.load_plugins(keys.plugins)
    source = find_policy(name, moved=keys.texts("moved"))
    source.inputs.require_all_used()
    note_unchecked(source.unchecked)
    for warning in terms.left_out_warnings(source.experiment.task):
        print(f"Note: {warning}", file=sys.stderr)
    return source


def note_unchecked(inputs: Sequence[str]) -> None:
    """Tell the user of each `key=path` whose content was not recorded in training."""
    for word in inputs:
        print(
            f"Note: an earlier Realward stored only the path of {word}, so it cannot be checked "
            "against what was trained on. It is read as it is now.",
            file=sys.stderr,
        )


def find_policy(name: str, key: str = "policy", moved: Sequence[str] = ()) -> Source:
    """Open a run, a checkpoint, a bundle or a pretrained name. Errors call it `key`."""
    if scripted(name):
        raise InputError(f"{key}={name} is a set of rules. Only eval and view take it.")
    if names_code(name):
        raise InputError(f"{key}={name} names code. Only eval and view take it.")
    path = path_of(name)
    if not path.exists():
        advice = suggest(name, pretrained())
        raise InputError(f"{key}={name} is no folder, and no pretrained bundle. {advice}")
    if path.name in (MANIFEST, "policy.onnx"):
        raise InputError(f"{key}={name} is part of a bundle. Name its folder: {path.parent}")
    return (_from_checkpoint if _is_run(path) else _from_bundle)(name, path, moved)


def latest_checkpoint(path: Path) -> Path:
    """A run's newest checkpoint, or `path` itself if it is a file."""
    if path.is_file():
        return path
    if saved := checkpoints.in_run(path):
        return saved[-1]
    raise InputError(f"The run {path} has no checkpoint in {checkpoints.FOLDER}/.")


def run_of(path: Path) -> Path:
    """The run folder that a checkpoint lies in, or `path` itself if it is a folder."""
    return path.resolve().parent.parent if path.is_file() else path


def stored_experiment(
    values: Any, path: Path, to_resume: bool = False, exported: bool = False
) -> Experiment:
    """Check the training config that was stored in `path`, once it has been migrated.

    Terms whose code is not loaded are left out, unless training is `to_resume`. A policy that is
    `exported` also does without the code of its learner, encoder, head and teacher.
    """
    if not isinstance(values, Mapping):
        raise InputError(f"{path} has no training config.")
    try:
        task = values.get("task")
        if not to_resume and isinstance(task, Mapping) and isinstance(task.get("kind"), str):
            settings = registry.settings_class("task", task["kind"])
            values = {**values, "task": terms.mark_missing(settings, task)}
        return typed(Experiment, values, classes=stand_ins.needed_by(values) if exported else None)
    except InputError as error:
        raise InputError(f"The config stored in {path} cannot be used. {error}") from None


def _from_checkpoint(name: str, path: Path, moved: Sequence[str]) -> Source:
    state = checkpoints.load(latest_checkpoint(path))
    experiment = stored_experiment(state["experiment"], path)
    spec = EnvSpec.from_json(state["spec"])
    inputs = Inputs.find(state.get("inputs"), experiment, run_of(path), moved)
    experiment = inputs.applied(experiment)
    inputs.require(experiment.model.model_dump())
    if spec.encoder and (encoder := inputs.by_key.get(bundle_paths.ENCODER_KEY)):
        record = dataclasses.replace(spec.encoder, name=str(encoder.path))
        spec = dataclasses.replace(spec, encoder=record)
    env_steps = state["learner"]["interaction"]["env_steps"]
    provenance = {
        "version": state["realward_version"],
        "seed": experiment.seed,
        "env_steps": env_steps,
        "config": state["experiment"],
        **migrations.CURRENT,
    }
    if "inputs" in state:
        provenance["inputs"] = state["inputs"]
    if own := scores.of_run(run_of(path), env_steps, state["train_seconds"]):
        provenance["scores"] = own
    policy = experiment.make_policy(spec)
    policy.load_state_dict(state["learner"]["policy"])
    manifest = Manifest(
        robot=spec.robot.name if spec.robot else None,
        robot_family=spec.robot.family if spec.robot else None,
        rate_hz=spec.rate_hz,
        inputs=policy.inputs,
        outputs=policy.outputs,
        state_size=policy.state_size,
        kind=policy.kind,
        chunk_steps=policy.chunk_steps,
        decision_steps=policy.decision_steps,
        blend_steps=policy.blend_steps,
        encoder=spec.encoder if INSTRUCTION in policy.inputs else None,
        provenance=provenance,
    )
    return Source(name, experiment, manifest, policy, inputs)


def _from_bundle(name: str, path: Path, moved: Sequence[str]) -> Source:
    bundle = Bundle.load(path)
    manifest = migrations.of_manifest(bundle.manifest, path)
    provenance = manifest.provenance
    experiment = stored_experiment(provenance.get("config"), path, exported=True)
    if isinstance(records := provenance.get("inputs"), dict):  # only their own code reads those
        absent = stand_ins.needed_by(provenance["config"])
        kept = {key: record for key, record in records.items() if key.split(".")[0] not in absent}
        provenance = {**provenance, "inputs": kept}
    if "inputs" in provenance:
        bundle_paths.require_none(provenance, experiment, path)
    inputs = Inputs.find(provenance.get("inputs"), experiment, path, moved)
    return Source(name, inputs.applied(experiment), manifest, bundle, inputs)


class BundleController(OpenLoopController):
    """Runs a bundle's ONNX graph, on the CPU, for a batch of simulated worlds."""

    def __init__(self, bundle: Bundle, device: torch.device, length: int | None = None) -> None:
        manifest = self._manifest = bundle.manifest
        self._network = checked_network(bundle)
        decide = self._run if manifest.chunk_steps else one_step_chunks(self._run)
        super().__init__(decide, manifest.state_size, length or manifest.decision_steps, device)

    def _run(self, observation: Tensors, state: torch.Tensor) -> tuple[Tensors, torch.Tensor]:
        inputs = {c.name: observation[c.name] for c in self._manifest.inputs} | {STATE: state}
        arrays = self._network({k: v.cpu().contiguous().numpy() for k, v in inputs.items()})
        results = {name: torch.from_numpy(value).to(self._device) for name, value in arrays.items()}
        following = results.pop(NEXT_STATE, state)
        return results, following
