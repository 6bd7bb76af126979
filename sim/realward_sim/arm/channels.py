"""The arm task's channels, and observations that cost nothing until they are read."""

from collections.abc import Callable, Iterator, Mapping

from torch import Tensor

from realward_hardware.channels import Channel
from realward_hardware.manifest import EncoderRecord
from realward_sim.arm.settings import ArmSettings, Tabletop
from realward_sim.interfaces import EnvSpec, Tensors
from realward_sim.interfaces.trials import SKILL, TOOL

SIMULATOR_ONLY = (
    Channel("named_object", (3,), "m"),
    Channel("destination", (3,), "m"),  # the bowl or the zone; for a lift, the named object
    Channel("time_left", (1,), "1"),  # as a share of the episode
    SKILL,
    TOOL,
)


def arm_spec(settings: ArmSettings, task: Tabletop, encoder: EncoderRecord) -> EnvSpec:
    """Return the channels of the arm's task, with those that its terms add."""
    robot = settings.robot()
    observations = robot.inputs + SIMULATOR_ONLY
    return task.extend(EnvSpec(robot, task.rate_hz, observations, robot.outputs, encoder=encoder))


class OnDemand(Mapping[str, Tensor]):
    """Channels that are computed when they are first read.

    An image costs as much as several steps, and a policy looks at only one step in eight.
    """

    def __init__(self, ready: Tensors, makers: Mapping[str, Callable[[], Tensors]]) -> None:
        self._ready, self._makers = dict(ready), makers
        self._names = [*ready, *makers]

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._ready:
            self._ready.update(self._makers[name]())
        return self._ready[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
