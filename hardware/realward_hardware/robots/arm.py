"""The SO-101 arm. Angles are the maker's model's: zero is the middle of each joint's range."""

from collections.abc import Mapping

from realward_hardware.channels import Array, Channel
from realward_hardware.manifest import Manifest
from realward_hardware.robots import IMAGE_PREFIX as IMAGE_PREFIX
from realward_hardware.robots import INSTRUCTION as INSTRUCTION
from realward_hardware.robots import INSTRUCTION_TEXT as INSTRUCTION_TEXT
from realward_hardware.robots import Robot
from realward_hardware.robots import text_as_channel as text_as_channel

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
LOW = (-1.91986, -1.74533, -1.69, -1.65806, -2.74385, -0.17453)  # rad
HIGH = (1.91986, 1.74533, 1.69, 1.65806, 2.84121, 1.74533)
HOME = (0.0, -0.55, 0.35, 1.5, 0.0, 0.6)  # where an episode starts: above the table, jaw open
PARK = (0.0, -1.7, 1.55, 1.1, 0.0, 0.0)  # folded, so that it barely drops without torque
SPEED_LIMIT = 3.0  # rad/s, of a joint's target; an unloaded servo reaches 5.2
RATE_HZ = 30.0
RATED_VOLTAGE = 7.4  # V, at which the servos are as stiff as JOINT_TARGET says

JOINT_POSITION = Channel("joint_position", (len(JOINTS),), "rad", labels=JOINTS)
JOINT_TARGET = Channel(
    *("joint_target", (len(JOINTS),), "rad", "float32", JOINTS, LOW, HIGH, HOME),
    stiffness=(8.9,) * len(JOINTS),  # an STS3215 at 7.4 V with P = 16
    damping=(0.55,) * len(JOINTS),  # its back-EMF
)
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def image_channel(camera: str, pixels: int) -> Channel:
    """Return the channel of a camera's central square: rows from the top, columns, RGB."""
    return Channel(f"{IMAGE_PREFIX}{camera}", (pixels, pixels, 3), "RGB", "uint8")


def text_of(channel: Array) -> str:
    """Return the sentence in a value of `instruction_text`."""
    return channel.tobytes().rstrip(b"\0").decode()


def trained_supply(manifest: Manifest) -> tuple[float, float] | None:
    """The least and most volts that a policy was trained on. None if its manifest does not say."""
    task = manifest.provenance.get("config", {}).get("task", {})
    if task.get("kind") != "arm":
        return None
    least, most = task["randomise"].get("supply") or (RATED_VOLTAGE, RATED_VOLTAGE)
    return least, most


def so101(cameras: Mapping[str, int]) -> Robot:
    """Return an SO-101 with these cameras: by name, the side of each square in pixels."""
    images = tuple(image_channel(name, pixels) for name, pixels in cameras.items())
    inputs = (*images, INSTRUCTION, INSTRUCTION_TEXT, JOINT_POSITION)
    return Robot("so101", "arm", inputs, (JOINT_TARGET,))
