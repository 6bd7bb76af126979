"""What the drivers that hold a supervisor share: its set-up, reasons not to arm, and the status."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence

from realward_hardware.channels import Channel, Values
from realward_hardware.drivers import Driver, Status
from realward_hardware.safety.freshness import Latest
from realward_hardware.safety.supervisor import Fault, Mode, Safeguards, Supervisor, Timing

DRY_RUN = Fault("dry run", "this is a dry run")


class SupervisedDriver(Driver):
    """A driver whose supervisor watches `inputs`, and passes a policy's `commands` on.

    `halt_seconds` is how long the policy goes on driving after a fault that is not urgent.
    """

    def __init__(
        self,
        machine: str,
        inputs: Iterable[Channel],
        commands: Sequence[Channel],
        safeguards: Safeguards,
        timing: Timing,
        clock: Callable[[], float],
        dry_run: bool,
        halt_seconds: float = 0.0,
    ) -> None:
        self.machine, self._clock, self._dry_run = machine, clock, dry_run
        self._supervisor = Supervisor(inputs, commands, safeguards, timing, clock, halt_seconds)
        # The supervisor ignores commands until it is armed, so these show that the policy is live.
        self._answers = Latest(commands, timing.max_command_age)
        self._standing_blockers = [DRY_RUN] if dry_run else []  # they last as long as the driver
        self._gave_up: list[Fault] = []  # why an arming that takes several steps was abandoned

    def receive(self, values: Values) -> None:
        """Hand the policy's commands to the supervisor."""
        self._answers.receive(values, self._clock())
        self._supervisor.command(values)

    @abstractmethod
    def _blockers(self) -> list[Fault]:
        """Return why a passive robot cannot be armed now."""

    def _unanswered(self) -> list[Fault]:
        """Return a blocker for each command that the policy is not giving."""
        faults = self._answers.judge(self._clock())[1]
        return [Fault("policy", f"the policy's {fault.message}") for fault in faults]

    def _status(
        self, mode: Mode, phase: str, details: dict[str, str], heard: bool, warnings: list[str]
    ) -> Status:
        """Complete a status with the faults, the blockers and the count of stalls."""
        blockers = self._blockers() if mode is Mode.PASSIVE else []
        faults = self._gave_up or self._supervisor.faults
        details = {**details, "stalls": str(self._supervisor.stalls)}
        return Status(mode, phase, faults, blockers, details, heard, warnings)
