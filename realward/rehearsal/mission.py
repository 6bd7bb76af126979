"""What a rehearsal asks each family of robots to do, and what counts as a pass."""

from abc import abstractmethod
from collections.abc import Callable

from realward_hardware.bundle import Bundle
from realward_hardware.manifest import Manifest
from realward_hardware.recording import open_recorder
from realward_hardware.recording.writer import Recorder
from realward_sim.interfaces import Command, Component, Evaluation, Twin

TwinMaker = Callable[[int], Twin]
"""A fresh twin for the episode of this number."""


class Mission(Component):
    def open_recorder(self, path: str, manifest: Manifest) -> Recorder | None:
        return open_recorder(path, manifest, (*manifest.inputs, *manifest.outputs), "policy")

    @abstractmethod
    def run(
        self, bundle: Bundle, make_twin: TwinMaker, seed: int, recorder: Recorder | None = None
    ) -> Evaluation:
        """Drive the twin with the bundle, under the supervisor. No failures means a pass.

        A pass needs a fixed mark and a clear lead over a robot that does nothing, whose score is
        given as `idle_NAME`: see `realward_sim.interfaces.marks`.
        """


def faults_of(command: Command) -> set[str]:
    """What `fault=` names."""
    fault = command.value("fault") or ()
    return {fault} if isinstance(fault, str) else set(fault)


def only_injects_faults(command: Command) -> bool:
    """Whether fault trials take the mission's place. A stall is the one that comes on top of it."""
    faults = faults_of(command)
    return bool(faults) and not faults & {"stall", "all"}
