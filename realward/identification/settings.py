"""What `realward identify` takes. The values are explained in `configs/identify.yaml`."""

from typing import Annotated, ClassVar

from pydantic import Field, SerializeAsAny
from typing_extensions import override

from realward.experiment.settings import Threads
from realward_sim.interfaces import Command, Component, IdleKeys, Settings


class IdentifySettings(Settings):
    """The keys that every fit reads. A family's model may name a subclass with more."""

    unread: ClassVar[tuple[str, ...]] = ()  # keys of the robot that only training reads

    robot: SerializeAsAny[Component]
    log: str
    validation: Annotated[str | None, Field(alias="validate")]
    columns: str | None
    out: str | None
    plugins: list[str]
    known: dict[str, float]
    spread: Annotated[float, Field(ge=0, le=0.5)]
    threads: Threads

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        yield [f"robot.{key}" for key in self.unread], "the fit does not read it. Give it to train"
