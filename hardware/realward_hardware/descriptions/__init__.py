"""What RViz and Foxglove need to draw a robot. Nothing here is used to control one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from realward_hardware.channels import Channel, Values
from realward_hardware.descriptions.urdf import MAX_BYTES
from realward_hardware.manifest import Manifest
from realward_hardware.parameters import Parameters
from realward_hardware.plugins import load_plugin, plugin_names
from realward_hardware.roads.xml_file import read_text
from realward_hardware.user_files import user_path

GROUP = "realward.descriptions"
"""Each entry point is named after a robot or a family, and is called with the `Parameters` and the
policy's `Manifest` to give a `Description`."""


class Estimator(Protocol):
    """Works out what a robot does not measure, such as where it is."""

    def update(self, seconds: float, readings: Values) -> Values:
        """Return further channels. `seconds` have passed since the last call, or 0 after a gap."""


@dataclass(frozen=True)
class Description:
    """A robot's URDF, and the readings that move it.

    `joint_position` moves the joints that its labels name. `position` and `orientation` place
    `base_link` in `odom`, whether they are read or estimated.
    """

    urdf: str
    reads: tuple[Channel, ...]
    joints: Mapping[str, str] = field(default_factory=dict)
    """For each other joint of the URDF, the name of the channel whose one number moves it."""
    fixed: bool = False
    """Whether the base never moves."""
    estimator: Callable[[], Estimator] | None = None
    may_read: tuple[Channel, ...] = ()
    """What the estimator also takes, where it is to be had."""
    localised: bool = False
    """Whether the topic `odom` is the user's own localisation, which overrules an estimate."""


def find_description(manifest: Manifest, parameters: Parameters) -> Description | None:
    """Return the description of a policy's robot, or else of its family, if either has one.

    The parameter `urdf` names a file that replaces its URDF.
    """
    installed, file = plugin_names(GROUP), parameters.parameter("urdf", "")
    names = [name for name in (manifest.robot, manifest.robot_family) if name in installed]
    found = load_plugin(GROUP, str(names[0]))(parameters, manifest) if names else None
    if not file:
        return found
    urdf = read_text(user_path(file), "the URDF", MAX_BYTES)
    standard = ("position", "orientation", "joint_position")
    reads = tuple(channel for channel in manifest.inputs if channel.name in standard)
    return replace(found, urdf=urdf) if found else Description(urdf, reads)
