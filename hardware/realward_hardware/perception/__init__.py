"""Turns sensor data into channels and tracked boxes. Only `clusters` needs SciPy."""

from dataclasses import dataclass

from realward_hardware.robots.car import Body

PEDESTRIAN_SIZE = 1.2  # m: a box that is no longer or wider is taken for a pedestrian


@dataclass(frozen=True)
class Obstacle:
    """A tracked vehicle or pedestrian, in the map's frame."""

    number: int  # the same from one sighting to the next
    body: Body
    directed: bool = True  # false if its front cannot be told from its back
