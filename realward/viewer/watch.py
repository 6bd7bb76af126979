"""The robot's own supervisor, as an onlooker of a simulated world."""

from collections.abc import Mapping

from realward.rehearsal.regulate import supervision
from realward_hardware.channels import Array, Channel, Values
from realward_hardware.manifest import Manifest
from realward_hardware.robots import Robot
from realward_hardware.safety.supervisor import Safeguards, Supervisor, Timing
from realward_sim.interfaces import Env, Tensors

MOST_VALUES = 1024  # of a channel that is checked; reading an image would render it


class Watch:
    """Shows the real supervisor one world's readings and commands, on the simulation's clock.

    What it would send to the motors is dropped. It arms as soon as the readings allow, and after a
    stop it stays stopped until `restart`. This base serves a robot with a `SimpleDriver`.
    """

    def __init__(self, env: Env, robot: Robot, manifest: Manifest | None) -> None:
        self.env, self.robot, self.manifest, self.seconds = env, robot, manifest, 0.0
        read = {channel.name for channel in (manifest or robot).inputs}
        self._inputs = [c for c in robot.inputs if c.name in read and c.size <= MOST_VALUES]
        self.restart()

    def supervision(self) -> tuple[Safeguards, Timing]:
        """Return fresh safeguards, and the supervisor's timing, as the robot's driver has them."""
        return supervision(self.robot, self.env.spec.rate_hz)

    def readings(self, sensed: dict[str, Array]) -> Values:
        """Return what the driver would give its supervisor, from the simulator's channels."""
        return sensed

    def remarks(self) -> Mapping[str, str]:
        """Return anything else that the driver would tell its user now, by heading."""
        return {}

    def restart(self) -> None:
        """Begin with a passive supervisor."""
        safeguards, timing = self.supervision()
        self._channels = [*self._inputs, *safeguards.needs]
        self.supervisor = Supervisor(
            self._inputs, self.robot.outputs, safeguards, timing, lambda: self.seconds
        )
        self._refusal = ""
        self._has_armed = False

    def step(self, observation: Tensors, commands: Tensors) -> None:
        """Judge one step of the first world."""
        supervisor = self.supervisor
        supervisor.observe(self.readings(_first_rows(observation, self._channels)))
        if not self._has_armed:
            refusals = supervisor.arm()
            self._has_armed, self._refusal = not refusals, refusals[0].message if refusals else ""
        supervisor.command(_first_rows(commands, list(self.robot.outputs)))
        supervisor.tick()
        self.seconds += 1 / self.env.spec.rate_hz

    @property
    def summary(self) -> str:
        """The supervisor's mode, with its reason for having stopped or for not arming."""
        faults, mode = self.supervisor.faults, self.supervisor.mode.value
        reason = faults[0].message if faults else self._refusal
        return f"{mode}: {reason}" if reason else mode


def _first_rows(values: Tensors, channels: list[Channel]) -> dict[str, Array]:
    names = {channel.name for channel in channels}.intersection(values)
    return {name: values[name][0].cpu().numpy().copy() for name in names}
