"""Isaac Lab's terms by name, and the parts of a config that its three file formats share."""

from typing import Annotated, Any

from pydantic import Field

from realward.importing import parts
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
_PACKAGES = ("isaaclab.envs.mdp.", "omni.isaac.lab.envs.mdp.")
History = Annotated[int, Field(ge=0, le=MAX_HISTORY)]


def short_name(path: str) -> str:
    """Strips the module from one of Isaac Lab's own functions or classes.

    Any other keeps its module, since the same name there may do something else.
    """
    module, _, name = path.replace(":", ".").rpartition(".")
    # Users add their own terms inside unitree_rl_lab, so only its clock is taken on trust.
    clock = name == "gait_phase" and module.startswith("unitree_rl_lab.")
    return name if clock or f"{module}.".startswith(_PACKAGES) else path


def quantity_of(name: str, path: str) -> Quantity:
    """Returns what the observation term `name` reads, given the import path of its function."""
    return parts.look_up(name, short_name(path), QUANTITIES)


def require_position_action(name: str, kind: str) -> None:
    """Refuses the action term `name` unless its class, `kind`, commands joint angles."""
    if short_name(kind) != "JointPositionAction":
        raise InputError(
            f"The action term {name} is a {short_name(kind)}. Only a JointPositionAction can be "
            "imported, since a bundle commands joint angles."
        )


class Processing(Foreign):
    """What is done to a term's values. Isaac Lab clips first, and puts the oldest step first."""

    clip: tuple[float, float] | None = None
    scale: OneOrMore[float] | None = None
    history_length: History | None = None
    flatten_history_dim: bool = True
    modifiers: list[Any] | None = None
    delay_max_lag: int | None = None  # from version 3

    def reading(self, name: str, quantity: Quantity, **options: Any) -> Reading:
        """Builds the term `name` with this processing, and further fields of `Reading`."""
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
        """Returns a note if training delayed the term `name`, which the bundle does not."""
        if not self.delay_max_lag:
            return []
        return [
            f"Training delayed {name} by up to {self.delay_max_lag} steps. The bundle adds no "
            "delay to the robot's own."
        ]


class Ranges(Foreign):
    """The ranges of a velocity command: forward and sideways in m/s, and yaw rate in rad/s."""

    lin_vel_x: tuple[float, float]
    lin_vel_y: tuple[float, float]
    ang_vel_z: tuple[float, float]


class VelocityCommand(Foreign):
    """The config of a term that draws velocity commands."""

    ranges: Ranges
    limit_ranges: Ranges | None = None  # where unitree_rl_lab's curriculum ends

    def widest(self) -> tuple[tuple[float, float], tuple[float, float], tuple[float, float]]:
        """Returns the forward, sideways and yaw-rate ranges at the end of any curriculum."""
        ranges = self.limit_ranges or self.ranges
        return ranges.lin_vel_x, ranges.lin_vel_y, ranges.ang_vel_z
