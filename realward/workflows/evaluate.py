"""`realward eval`: scores a policy in closed loop, by default on the task that it trained on."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import field_validator
from typing_extensions import override

from realward import registry
from realward.artifacts import folders, results, sources
from realward.artifacts.sources import Source
from realward.evaluation import frequency_score, own_controller, worlds
from realward.evaluation.loaded_policy import LoadedPolicy, SequenceLength
from realward.evaluation.own_controller import CheckedController, HeldCommands
from realward.experiment import composition, idle_keys
from realward.experiment.implied import with_implied
from realward.experiment.keys import Keys
from realward.experiment.settings import (
    Episodes,
    Threads,
    seed_for,
    seed_global_generators,
    typed,
    use_machine,
)
from realward.families import Scripted
from realward.identification.fit_file import Fit
from realward_hardware.bundle import Bundle
from realward_hardware.errors import InputError
from realward_policies.policy import Policy
from realward_sim import terms
from realward_sim.interfaces import (
    Command,
    Component,
    Controller,
    EnvSpec,
    Evaluation,
    IdleKeys,
    Task,
    offer_folder,
)


class EvalSettings(worlds.WorldSettings):
    """The keys of `eval`, which `configs/eval.yaml` explains."""

    policy: str
    out: str | None
    episodes: Episodes | None
    sequence_length: SequenceLength
    fas: bool
    fas_range: tuple[float, float] | None
    video: bool
    threads: Threads
    plugins: list[str]
    fit: str | None
    moved: str | None

    @field_validator("fas_range")
    @classmethod
    def _has_a_span(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and bounds[0] >= bounds[1]:
            raise ValueError("it should be [worst, best], with worst < best")
        return bounds

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if not self.fas:
            yield ["fas_range"], "it scales the score of fas=true"


@dataclass(frozen=True)
class EvalJob:
    """A policy, and what to score it on."""

    settings: EvalSettings
    policy: Source | Scripted | Any  # or else a controller of the user's, or its class
    label: str  # for the output folder's name
    default_episodes: int

    def controller(self, spec: EnvSpec, device: torch.device, length: int | None) -> Controller:
        """The policy as a controller that observes every `length` steps, or at its own rate."""
        name, robot = self.settings.policy, self.settings.robot
        return controller_of(name, robot, spec, device, length, self.policy)


def parse(keys: Keys, given: object = None) -> EvalJob:
    """Open the policy and compose its task. From Python, the policy may be `given` as an object."""
    registry.load_plugins(keys.plugins)
    policy, keys = (policy_of(keys), keys) if given is None else _given_policy(given, keys)
    stored, rest = task_of(policy, keys)
    settings = typed(EvalSettings, composition.compose("eval", rest, stored))
    idle_keys.refuse_idle("eval", keys, settings)
    if isinstance(policy, Source):
        policy.inputs.require(settings.model_dump())
    label = settings.policy if isinstance(policy, Scripted) else stored["name"]
    return EvalJob(settings, policy, label, stored["eval_episodes"])


def score(job: EvalJob) -> Evaluation:
    """Score the policy on the same episodes as `run`, and write nothing."""
    task, controller_for, episodes, seed = _prepared(job)
    return task.evaluate(controller_for(job.settings.sequence_length), episodes, seed)


def run(job: EvalJob) -> results.Result:
    """Score the policy, and write the result and its report."""
    settings, (task, controller_for, episodes, seed) = job.settings, _prepared(job)
    controller = controller_for(settings.sequence_length)
    with folders.new_folder(settings.out, f"eval-{job.label}") as folder:
        offer_folder(task, folder)
        evaluation = task.evaluate(controller, episodes, seed)
        if settings.fas:
            curve = frequency_score.evaluate(
                task, controller_for, episodes, seed, settings.fas_range
            )
            evaluation = dataclasses.replace(
                evaluation,
                metrics=evaluation.metrics | curve.metrics,
                plots=curve.plots + evaluation.plots,
                notes=evaluation.notes + curve.notes,
            )
        if settings.fas or settings.sequence_length:
            evaluation.notes.extend(_notes_on_chunks(job.policy))
            for note in evaluation.notes:
                print(note)
        own = controller.controller if isinstance(controller, HeldCommands) else controller
        if isinstance(own, CheckedController) and own.simulator_only:
            evaluation.warnings.append(
                f"The controller reads {', '.join(own.simulator_only)}, which a real robot lacks."
            )
        evaluation.warnings.extend(terms.left_out_warnings(settings.task))
        title, config = f"Evaluation of {settings.policy}", settings.model_dump(mode="json")
        return results.finish(folder, "eval", title, evaluation, config, settings.video)


def _prepared(job: EvalJob) -> tuple[Task, Callable[[int | None], Controller], int, int]:
    """The task, the controller for each sequence length, the number of episodes and their seed."""
    settings, seed = job.settings, seed_for("evaluation", job.settings.seed)
    device = use_machine(settings.device, settings.threads)
    task = settings.task.build(settings.robot, settings.sim, device)
    seed_global_generators(seed)
    episodes = settings.episodes or getattr(task, "default_episodes", None) or job.default_episodes
    return task, functools.partial(job.controller, task.spec, device), episodes, seed


def policy_of(keys: Keys) -> object:
    """Return what `policy=` names. Only here does a name import code, and the user typed it."""
    name = keys.text("policy") or ""
    if scripted := sources.scripted(name):
        return scripted
    return own_controller.imported(name) if sources.names_code(name) else sources.open_policy(keys)


def task_of(policy: object, keys: Keys) -> tuple[dict[str, Any], Keys]:
    """Return the experiment to run a policy in, and the keys that have yet to be applied to it."""
    if isinstance(policy, Scripted) and not keys.text("experiment"):
        keys = keys.with_defaults({"experiment": policy.experiment})
    if isinstance(policy, Source) and not keys.text("experiment"):
        stored, rest = policy.experiment.to_json(), keys.without("experiment")
        if path := keys.text("fit"):
            (fit := Fit.read(path)).require_robot(stored["robot"])
            rest = rest.with_defaults(fit.training)
    elif with_implied(keys).text("experiment"):
        stored = worlds.experiment_config(keys.only(*worlds.TASK_KEYS, "fit", "plugins"))
        rest = keys.without(*worlds.TASK_KEYS)
    else:
        raise InputError(
            f"Say on what to score {keys.text('policy')}, with experiment=NAME. See: realward list"
        )
    return stored, rest


def controller_of(
    name: str,
    robot: Component,
    spec: EnvSpec,
    device: torch.device,
    length: int | None,
    policy: object,
) -> Controller:
    """Return a controller of what `policy_of` gave. It observes every `length` steps, if given."""
    if isinstance(policy, Source):
        return policy.controller(spec, device, length)
    if isinstance(policy, Scripted):
        _require_own_robot(name, robot.kind)
        controller: Controller = registry.resolve(policy.controller)(robot)
    else:
        own = own_controller.made(policy, name, spec, device)
        controller = CheckedController(own, name, spec, device)
    return HeldCommands(controller, length, device) if length else controller


def _given_policy(given: Any, keys: Keys) -> tuple[object, Keys]:
    if not isinstance(given, LoadedPolicy):
        name = getattr(given, "__name__", type(given).__name__)
        return given, keys.with_values({"policy": name})
    defaults = {"device": str(given.device), "sequence_length": given.sequence_length}
    keys, source = keys.with_defaults(defaults), given.source
    if isinstance(source.content, Policy) and keys.text("device") != defaults["device"]:
        source = dataclasses.replace(source, content=copy.deepcopy(source.content))  # it is moved
    return source, keys.with_values({"policy": source.name})


def _require_own_robot(name: str, kind: str) -> None:
    for family in registry.families().values():
        if name in family.scripted and family.name != kind:
            raise InputError(f"policy={name} drives a {family.name}, not a {kind}.")


def _notes_on_chunks(policy: object) -> list[str]:
    if not (isinstance(policy, Source) and isinstance(policy.content, Bundle)):
        return []
    if not (manifest := policy.manifest).chunk_steps:
        return []
    return [
        f"This bundle holds its last command after {manifest.chunk_steps} steps, and its memory "
        f"takes {manifest.decision_steps} to have been played. Its run is exact at any length."
    ]
