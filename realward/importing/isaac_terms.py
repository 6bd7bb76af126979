"""Isaac Lab's terms by name, and the parts of a config that its three file formats share."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from realward.importing.config_file import Foreign, OneOrMore, checked
from realward_hardware.errors import InputError
from realward_policies.imported.description import MAX_HISTORY, UNBOUNDED, Quantity, Reading

QUANTITIES: dict[str, Quantity] = {
    "base_ang_vel": "angular_velocity",
    "imu_ang_vel": "angular_velocity",
    "projected_gravity": "gravity",
    "imu_projected_gravity": "gravity",
    "pva_projected_gravity": "gravity",
    "root_quat_w": "orientation",
    "imu_orientation": "orientation",
    "pva_orientation": "orientation",
    "generated_commands": "velocity_command",
    "joint_pos": "joint_position",
    "joint_pos_rel": "joint_position",
    "joint_vel": "joint_velocity",
    "joint_vel_rel": "joint_velocity",
    "last_action": "last_action",
    "height_scan": "height_scan",
    "gait_phase": "gait_phase",  # unitree_rl_lab's
}
UNMEASURED = {
    "base_lin_vel": "the base's linear velocity",
    "root_lin_vel_w": "the base's linear velocity",
    "base_pos_z": "the base's height",
    "root_pos_w": "the base's position",
    "body_pose_w": "the poses of bodies in the world",
    "body_incoming_wrench": "the forces between bodies",
}
_PACKAGES = ("isaaclab.envs.mdp.", "omni.isaac.lab.envs.mdp.")
History = Annotated[int, Field(ge=0, le=MAX_HISTORY)]


def unmeasured(term: str, what: str) -> InputError:
    return InputError(
        f"The term {term} needs {what}, which the robot cannot measure. Train again without it, "
        "or give it to the critic only."
    )


def unknown(term: str, known: Mapping[str, Any]) -> InputError:
    return InputError(f"The term {term} is unknown. These can be imported: {', '.join(known)}.")


def short_name(path: str) -> str:
    """A function or class of Isaac Lab's own by its bare name. Any other keeps its module, since
    the same name there may do something else."""
    module, _, name = path.replace(":", ".").rpartition(".")
    # Users add their own terms inside unitree_rl_lab, so only its clock is taken on trust.
    clock = name == "gait_phase" and module.startswith("unitree_rl_lab.")
    return name if clock or f"{module}.".startswith(_PACKAGES) else path


def quantity_of(name: str, function: str) -> Quantity:
    term = name if name == function else f"{name} ({function})"
    if function in UNMEASURED:
        raise unmeasured(term, UNMEASURED[function])
    if function not in QUANTITIES:
        raise unknown(term, QUANTITIES)
    return QUANTITIES[function]


def require_position_action(name: str, kind: str) -> None:
    if short_name(kind) != "JointPositionAction":
        raise InputError(
            f"The action term {name} is a {short_name(kind)}. Only a JointPositionAction can be "
            "imported, since a bundle commands joint angles."
        )


class Processing(Foreign):
    """What happens to a term's values. Isaac Lab clips first, and puts the oldest step first."""

    clip: tuple[float, float] | None = None
    scale: OneOrMore[float] | None = None
    history_length: History | None = None
    flatten_history_dim: bool = True
    modifiers: list[Any] | None = None
    delay_max_lag: int | None = None  # from version 3

    def reading(self, name: str, quantity: Quantity, **options: Any) -> Reading:
        if self.modifiers:
            raise InputError(f"The term {name} has modifiers, which cannot be imported.")
        with checked(name):
            return Reading(
                name=name,
                quantity=quantity,
                clip=self.clip or UNBOUNDED,
                scale=(1.0,) if self.scale is None else self.scale,
                ages=tuple(reversed(range(self.history_length or 1))),
                **options,
            )

    def notes(self, name: str) -> list[str]:
        delayed = f"Training delayed {name} by up to {self.delay_max_lag} steps. The bundle adds"
        return [f"{delayed} no delay to the robot's own."] if self.delay_max_lag else []


class Ranges(Foreign):
    lin_vel_x: tuple[float, float]
    lin_vel_y: tuple[float, float]
    ang_vel_z: tuple[float, float]


class VelocityCommand(Foreign):
    ranges: Ranges
    limit_ranges: Ranges | None = None  # where unitree_rl_lab's curriculum ends

    def widest(self) -> tuple[tuple[float, float], tuple[float, float], tuple[float, float]]:
        ranges = self.limit_ranges or self.ranges
        return ranges.lin_vel_x, ranges.lin_vel_y, ranges.ang_vel_z
