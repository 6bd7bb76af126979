"""Settings for the parts of a bundle's training whose code is not loaded. Its graph needs none."""

from collections.abc import Mapping
from typing import Any, NoReturn

from typing_extensions import override

from realward import registry
from realward.teachers.settings import TeacherSettings
from realward_hardware.errors import InputError
from realward_policies.algorithms.learner import AlgoSettings
from realward_policies.data.context import TrainingContext
from realward_policies.encoders import ModelSettings
from realward_policies.heads import HeadSettings
from realward_sim.interfaces import Component


class _Algo(AlgoSettings, extra="allow"):
    @override
    def build(self, context: TrainingContext, seed: int) -> NoReturn:
        raise InputError(f"algo={self.kind} is not loaded. Name its module in plugins=[...].")


class _Model(ModelSettings, extra="allow"):
    pass


class _Head(HeadSettings, extra="allow"):
    pass


class _Teacher(TeacherSettings, extra="allow"):
    pass


_BY_GROUP: dict[str, type[Component]] = {
    "algo": _Algo,
    "model": _Model,
    "head": _Head,
    "teacher": _Teacher,
}


def needed_by(config: Any) -> dict[str, type[Component]]:
    """For each such group of a stored config whose kind is unknown, a class that keeps its keys."""
    groups = config if isinstance(config, Mapping) else {}
    return {
        group: stand_in
        for group, stand_in in _BY_GROUP.items()
        if isinstance(node := groups.get(group), Mapping)
        if node.get("kind") not in registry.kinds(group)
    }
