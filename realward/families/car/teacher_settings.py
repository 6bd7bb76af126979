"""The rule-based driver as a teacher."""

from typing import Any, ClassVar

from typing_extensions import override

from realward.teachers.settings import ServedSettings
from realward_sim.interfaces import Component


class ExpertSettings(ServedSettings):
    """The keys of `teacher=expert`, which drives the experiment's own car."""

    factory: ClassVar[str] = "realward.families.car.expert_teacher:load"
    packer: ClassVar[str | None] = "realward.families.car.packing:packed"

    @override
    def options(self, robot: Component) -> dict[str, Any]:
        return {"car": robot.model_dump(mode="json")}
