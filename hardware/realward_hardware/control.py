"""A policy and its supervisor, stepped together in one process."""

from collections.abc import Callable

from realward_hardware.bundle import Bundle
from realward_hardware.channels import Array, Values, require_channels
from realward_hardware.errors import InputError
from realward_hardware.robots import Robot
from realward_hardware.runtime import PolicyRunner
from realward_hardware.safety.supervisor import Fault, Safeguards, Supervisor, Timing


class ControlLoop:
    """Refuses a bundle made for another robot, or for another layout of a channel."""

    def __init__(
        self,
        bundle: Bundle,
        robot: Robot,
        safeguards: Safeguards,
        timing: Timing,
        clock: Callable[[], float],
    ) -> None:
        manifest = self.manifest = bundle.manifest
        if manifest.robot != robot.name:
            raise InputError(f"The bundle is for the robot {manifest.robot!r}, not {robot.name!r}.")
        require_channels(manifest.inputs, robot.inputs, robot.name)
        require_channels(manifest.outputs, robot.outputs, robot.name)
        self._policy = PolicyRunner(bundle)
        self.supervisor = Supervisor(manifest.inputs, robot.outputs, safeguards, timing, clock)

    def arm(self) -> list[Fault]:
        """Arm on the latest readings, with a fresh policy state. Returns any reasons to refuse."""
        refusals = self.supervisor.arm()
        if not refusals:
            self._policy.reset()
        return refusals

    def step(self, readings: Values) -> dict[str, Array]:
        """Take whichever readings are new, and return the command for the motors."""
        supervisor = self.supervisor
        supervisor.observe(readings)
        usable = supervisor.readings()
        if supervisor.armed and all(channel.name in usable for channel in self.manifest.inputs):
            try:
                supervisor.command(self._policy.step(usable))
            except Exception as error:  # whatever broke, the motors need their safe command
                supervisor.report(Fault("policy", f"the policy failed: {error}"))
        return supervisor.tick()
