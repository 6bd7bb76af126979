"""The SO-101's description: boxes, on the joints of the maker's model."""

from realward_hardware.descriptions import Description
from realward_hardware.descriptions.follower import BASE_FRAME
from realward_hardware.descriptions.parts import ZERO, Part, Shape, to_urdf
from realward_hardware.manifest import Manifest
from realward_hardware.parameters import Parameters
from realward_hardware.robots import arm

# Each link's joint: where it is on the link before, in m, and its axis.
_JOINTS = {
    "shoulder": ((0.038835, 0, 0.0624), (0, 0, -1)),
    "upper_arm": ((0.030399, -0.018278, 0.0542), (0, 1, 0)),
    "lower_arm": ((0.028, 0, 0.11257), (0, 1, 0)),
    "wrist": ((0.1349, 0, 0.0052), (0, 1, 0)),
    "gripper": ((0.0611, 0.0181, 0), (-1, 0, 0)),
    "jaw": ((0.0234, 0.0188, 0.0202), (0, -1, 0)),
}
_GRIPPER_RPY, _TOOL = (0.04868, 0, 0), (0.098127, -0.000218, -0.0079)
_BOXES = (  # the link, the sides and the centre
    (BASE_FRAME, (0.086, 0.09, 0.06), (0.012, 0, 0.03)),
    ("shoulder", (0.052, 0.054, 0.088), (0.025, 0, 0.02)),
    ("upper_arm", (0.04, 0.064, 0.14), (0.008, 0.019, 0.059)),
    ("lower_arm", (0.156, 0.06, 0.032), (0.066, 0.019, 0.003)),
    ("wrist", (0.072, 0.058, 0.036), (0.027, 0.021, 0.002)),
    ("gripper", (0.046, 0.048, 0.06), (0.022, -0.002, -0.002)),
    ("gripper", (0.038, 0.018, 0.012), (0.064, 0, -0.0176)),
    ("gripper", (0.022, 0.012, 0.008), (0.094, 0, -0.0119)),
    ("jaw", (0.044, 0.018, 0.012), (0.04, -0.0188, -0.0023)),
    ("jaw", (0.02, 0.012, 0.009), (0.0716, -0.0188, -0.0078)),
)


def _shapes(link: str) -> list[Shape]:
    colour = "blue" if link in ("gripper", "jaw") else "light"
    return [Shape("box", size, xyz, colour=colour) for name, size, xyz in _BOXES if name == link]


def describe(parameters: Parameters, manifest: Manifest) -> Description:
    """Return the SO-101's description. Its frame `tool` is between the fingertips."""
    parts = [Part(BASE_FRAME, shapes=_shapes(BASE_FRAME))]
    for link, joint, *limits in zip(_JOINTS, arm.JOINTS, arm.LOW, arm.HIGH, strict=True):
        (xyz, axis), rpy = _JOINTS[link], _GRIPPER_RPY if link == "gripper" else ZERO
        parts.append(Part(link, parts[-1].name, xyz, _shapes(link), joint, axis, limits, rpy))
    parts.append(Part("tool", "gripper", _TOOL))
    return Description(to_urdf("so101", parts), (arm.JOINT_POSITION,), fixed=True)
