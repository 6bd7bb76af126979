"""A quadrotor's supervisor, as the viewer runs it."""

from typing_extensions import override

from realward.viewer.watch import Watch
from realward_hardware.channels import Array, Values
from realward_hardware.safety.quadrotor import TIMING, FlightLimits, QuadrotorSafeguards
from realward_hardware.safety.supervisor import Mode, Safeguards, Timing

HEIGHT = 1.0  # m: training has no floor, so its origin is taken to be this far above one


class FlightWatch(Watch):
    """Judges the flight as if it had begun on a floor below training's origin."""

    @override
    def supervision(self) -> tuple[Safeguards, Timing]:
        return QuadrotorSafeguards(FlightLimits()), TIMING

    @override
    def readings(self, sensed: dict[str, Array]) -> Values:
        for name in sensed.keys() & {"position", "target_position"}:
            sensed[name][2] += HEIGHT
        if self.supervisor.mode is Mode.PASSIVE:  # the floor is where it is armed
            sensed["position"][2] = 0.0
        return sensed
