"""What `realward rehearse` takes. The values are explained in `configs/rehearse.yaml`."""

from typing import Annotated, ClassVar

from pydantic import Field, PositiveFloat, SerializeAsAny
from typing_extensions import override

from realward.experiment import catalogue
from realward.experiment.keys import Keys
from realward.experiment.settings import Seed, seed_for
from realward.rehearsal.mission import ALL, STALL, Mission, faults_of
from realward_hardware.errors import InputError, suggest
from realward_sim.interfaces import Command, Component, IdleKeys, Settings, Twin, TwinSettings

DEFAULT_TWIN, DEFAULT_MISSION = "mujoco", "regulate"


class RehearseSettings(Settings):
    """The keys that every rehearsal reads. A robot's scenario may name a subclass with more."""

    ridden_out: ClassVar[tuple[str, ...]] = (STALL,)  # faults that must not stop the robot

    policy: str
    moved: str | None
    out: str | None
    seed: Seed
    plugins: list[str]
    fit: str | None
    twin: SerializeAsAny[TwinSettings]
    mission: SerializeAsAny[Mission]
    ros: bool
    fault: str | list[str] | None
    max_reaction: PositiveFloat | None
    stall_seconds: Annotated[float, Field(gt=0, le=5)]
    record: bool
    video: bool
    log: str | None

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        faults = faults_of(command)
        if self.log:
            why = "log= replays a recording, with no twin or mission"
            yield ["twin", "mission", "fit", "video"], why
        if not faults.difference(self.ridden_out):
            yield ["max_reaction"], "there is no fault= that must stop the robot"
        if not faults & {STALL, ALL}:
            yield ["stall_seconds"], "it acts only with fault=stall or fault=all"

    def make_twin(self, robot: Component, episode: int) -> Twin:
        """A fresh twin of `robot`, with the noise of the episode of this number."""
        return self.twin.build(robot, seed_for(f"twin {episode}", self.seed))


def with_twin(keys: Keys, family: str) -> Keys:
    """These keys with `twin=` found in the family's folder, since families share its names."""
    twins = catalogue.options(f"twin/{family}")
    if not twins:
        raise InputError(f"A {family} robot has no twin: there is no twin/{family}/NAME.yaml.")
    name = keys.text("twin") or (DEFAULT_TWIN if DEFAULT_TWIN in twins else next(iter(twins)))
    if name not in twins:
        raise InputError(f"A {family} robot has no twin {name!r}. {suggest(name, twins)}")
    return keys.with_values({"twin": f"{family}/{name}"})


def with_mission(keys: Keys, family: str) -> Keys:
    """These keys with a default for `mission=`: the family's own, or else the generic one."""
    name = family if family in catalogue.options("mission") else DEFAULT_MISSION
    return keys.with_defaults({"mission": name})
