"""The typed form of a composed config, and the objects that are built from it."""

import hashlib
import os
import random
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, SerializeAsAny, ValidationError
from typing_extensions import override

from realward import registry
from realward.experiment import composition, idle_keys
from realward.experiment.keys import Keys
from realward.teachers.settings import TeacherSettings
from realward_hardware.errors import InputError, suggest
from realward_policies.algorithms.learner import AlgoSettings
from realward_policies.encoders import ModelSettings
from realward_policies.heads import HeadSettings
from realward_policies.kernels.arithmetic import Precision
from realward_policies.policy import FeatureSettings, Policy
from realward_sim.interfaces import (
    Command,
    Component,
    EnvSpec,
    IdleKeys,
    Settings,
    SimSettings,
    Task,
    TaskSettings,
)
from realward_sim.terms.tables import TermTables

Seed = Annotated[int, Field(ge=0, lt=2**63)]
Episodes = Annotated[int, Field(ge=1, le=100_000)]
Threads = Annotated[int, Field(ge=1, le=1024)] | None
Typed = TypeVar("Typed", bound=Settings)


class NanGuard(Settings):
    """Training stops once NaN resets exceed `rate` per step by `burst`."""

    burst: PositiveInt
    rate: NonNegativeFloat


class Experiment(Settings):
    """Everything that decides what a run learns. It is stored in checkpoints and bundles."""

    name: str
    seed: Seed
    steps: PositiveInt
    device: str
    threads: Threads
    precision: Precision
    checkpoint_every: PositiveInt
    keep_checkpoints: PositiveInt
    eval_episodes: Episodes
    nan_guard: NanGuard
    task: SerializeAsAny[TaskSettings]
    robot: SerializeAsAny[Component]
    sim: SerializeAsAny[SimSettings]
    algo: SerializeAsAny[AlgoSettings]
    model: SerializeAsAny[ModelSettings]
    head: SerializeAsAny[HeadSettings]
    features: FeatureSettings
    init: str | None
    teacher: SerializeAsAny[TeacherSettings]

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if self.features.symmetric and not self.task.has_mirror:
            yield ["features.symmetric"], "this task has no mirror image"
        if self.precision == "tf32" and self.device == "cpu":
            yield ["precision"], "tf32 needs device=cuda"
        if command.value("algo.clip_bonus.enabled") is False:
            yield ["teacher.clip"], "only algo.clip_bonus.enabled=true asks that model"
        if not self.algo.uses_reward and isinstance(self.task, TermTables):
            table = self.task.reward  # an entry that another key implies has no key of its own
            rewards = [f"task.reward.{n}" for n in table.model_dump() if n in table.entries]
            yield rewards, f"algo={self.algo.kind} learns from no reward"

    def to_json(self) -> dict[str, Any]:
        """The config as plain values, in the form that is stored."""
        return self.model_dump(mode="json")

    def make_task(self, device: torch.device) -> Task:
        """Build the task for this experiment's robot and engine."""
        return self.task.build(self.robot, self.sim, device)

    def make_policy(self, spec: EnvSpec) -> Policy:
        """Build an untrained policy for a task with these channels."""
        return self.algo.make_policy(spec, self.features, self.model, self.head)


def settings_from(schema: type[Typed], verb: str, keys: Keys) -> Typed:
    """A verb's typed settings, from its config file and the user's keys."""
    settings = typed(schema, composition.compose(verb, keys))
    idle_keys.refuse_idle(verb, keys, settings)
    return settings


def typed(
    schema: type[Typed],
    values: Mapping[str, Any],
    where: str = "",
    classes: Mapping[str, type[Component]] | None = None,
) -> Typed:
    """Check `values`, giving each config group its entry in `classes`, or its kind's class."""
    checked = dict(values)
    for group in registry.GROUPS:
        field = None if where else schema.model_fields.get(group)
        if field and (group in values or field.is_required()):
            node = values.get(group)
            if not isinstance(node, Mapping) or not isinstance(node.get("kind"), str):
                raise InputError(f"{group} is missing, or has no `kind`. See: realward list")
            settings = (classes or {}).get(group) or registry.settings_class(group, node["kind"])
            checked[group] = typed(settings, node, group)
    try:
        return schema.model_validate(checked)
    except ValidationError as error:
        problems = [_problem(detail, where, values) for detail in error.errors()]
        raise InputError("\n".join(problems[:5])) from None


def _problem(detail: Mapping[str, Any], where: str, values: Any) -> str:
    key = where + "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in detail["loc"])
    key, reason = key.lstrip("."), detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "extra_forbidden":
        *parents, name = detail["loc"]
        for part in parents:
            values = values.get(part) if isinstance(values, Mapping) else None
        prefix = key.removesuffix(str(name))
        others = [f"{prefix}{other}" for other in values or () if other != name]
        return f"There is no key {key!r}. {suggest(key, others) if others else ''}".rstrip()
    if detail["type"] == "missing":
        return f"{key} needs a value."
    reason = reason[0].lower() + reason[1:].replace("nput should", "t should", 1)
    if isinstance(detail["input"], Mapping):
        return f"{key}: {reason}."
    return f"{key}={detail['input']!r} is not possible: {reason}."


def seed_for(purpose: str, seed: int) -> int:
    """Unrelated seeds for different jobs, so that evaluation never meets training's worlds."""
    return int.from_bytes(hashlib.sha256(f"{purpose} {seed}".encode()).digest()[:6])


def seed_global_generators(seed: int) -> None:
    """Seed torch, NumPy and Python, so that a user's code that draws from them repeats too."""
    torch.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


def use_machine(device: str, threads: int | None) -> torch.device:
    """Check that the device exists, and set the number of CPU threads."""
    kind, colon, index = device.partition(":")
    if device != "cpu" and not (kind == "cuda" and (not colon or index.isdecimal())):
        raise InputError(f"device={device} is not a device. Use cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        cause = (
            f"this machine has {torch.cuda.device_count()} usable CUDA GPUs"
            if torch.backends.cuda.is_built()
            else "this build of torch has no CUDA support"
        )
        raise InputError(f"device={device} needs a GPU, but {cause}. Use device=cpu.")
    if threads is not None:
        if threads > 4 * (os.cpu_count() or 1):
            raise InputError(f"threads={threads} is far more than the {os.cpu_count()} cores here.")
        torch.set_num_threads(threads)
    return torch.device("cuda", int(index or 0)) if kind == "cuda" else torch.device("cpu")
