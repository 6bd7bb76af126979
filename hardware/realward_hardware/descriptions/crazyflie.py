"""The Crazyflie's description. It reports no rotor angles, so none of its joints moves."""

from realward_hardware.descriptions import Description
from realward_hardware.descriptions.follower import BASE_FRAME
from realward_hardware.descriptions.parts import Part, Shape, to_urdf
from realward_hardware.manifest import Manifest
from realward_hardware.parameters import Parameters
from realward_hardware.robots.quadrotor import INPUTS, ROTOR_X, ROTOR_Y, ROTORS

ARM, ROTOR_RADIUS = 0.028, 0.0225  # m; along x and along y, as in the twin's default airframe


def describe(parameters: Parameters, manifest: Manifest) -> Description:
    """Return the Crazyflie's description, whose front rotors are blue."""
    parts = [Part(BASE_FRAME, shapes=[Shape("box", (2 * ARM, 2 * ARM, 0.006), colour="dark")])]
    for name, x, y in zip(ROTORS, ROTOR_X, ROTOR_Y, strict=True):
        motor = Shape("cylinder", (0.0035, 0.016))
        colour = "blue" if x > 0 else "light"
        disc = Shape("cylinder", (ROTOR_RADIUS, 0.001), (0, 0, 0.01), colour=colour)
        parts.append(Part(name, BASE_FRAME, (ARM * x, ARM * y, 0), (motor, disc)))
    return Description(to_urdf("crazyflie", parts), INPUTS[:4])
