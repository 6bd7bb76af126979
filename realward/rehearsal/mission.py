"""What a rehearsal asks each family of robots to do, and what counts as a pass."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, TypeVar, cast

from realward_hardware.bundle import Bundle
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.recording import open_recorder
from realward_hardware.recording.writer import Recorder
from realward_sim.interfaces import Command, Component, Evaluation, Twin

STALL, ALL = "stall", "all"  # values of fault=
Kind = TypeVar("Kind")
TwinMaker = Callable[[int], Twin]
"""A fresh twin for the episode of this number."""


class Mission(Component):
    """The settings of a rehearsal's mission, which can run it in lockstep with a twin."""

    subject: ClassVar[str] = "Rehearsal of"  # begins the report's title

    def open_recorder(self, path: str, manifest: Manifest) -> Recorder | None:
        """A recorder of the policy's inputs and outputs, or None if `path` is empty."""
        return open_recorder(path, manifest, (*manifest.inputs, *manifest.outputs), "policy")

    @abstractmethod
    def run(
        self, bundle: Bundle, make_twin: TwinMaker, seed: int, recorder: Recorder | None = None
    ) -> Evaluation:
        """Drive the twin with the bundle, under the supervisor. No failures means a pass.

        A pass needs a fixed mark and a clear lead over a robot that does nothing, whose score is
        given as `idle_NAME`: see `realward_sim.interfaces.marks`.
        """


def require_kind(part: object, kind: Callable[..., Kind]) -> Kind:
    """A mission or a twin, which must be of this class to go with the rest of the rehearsal."""
    if not isinstance(part, cast(type, kind)):
        raise InputError(
            f"This rehearsal needs a {kind.__name__}, not a {type(part).__name__}. Check mission= "
            "and twin=."
        )
    return cast(Kind, part)


def faults_of(command: Command) -> set[str]:
    """The names that the command's `fault=` gives."""
    fault = command.value("fault") or ()
    return {fault} if isinstance(fault, str) else set(fault)


def only_injects_faults(command: Command) -> bool:
    """Whether fault trials take the mission's place. A stall is the one that comes on top of it."""
    faults = faults_of(command)
    return bool(faults) and not faults & {STALL, ALL}
