"""What a rehearsal asks each family of robots to do, and what counts as a pass."""

from abc import abstractmethod

from realward_hardware.bundle import Bundle
from realward_sim.interfaces import Component, Evaluation, Twin


class Mission(Component):
    @abstractmethod
    def run(self, bundle: Bundle, twin: Twin) -> Evaluation:
        """Drive the twin with the bundle, under the supervisor. No failures means a pass."""
