"""Seeded towns as OpenDRIVE text, so that training needs no map from anywhere else."""

import random

from realward_sim.driving.towns import checks, grid, writer
from realward_sim.driving.towns.curves import NoRoom

LEFT_HAND, MOTORWAY, ROUNDABOUT = 0.25, 0.3, 0.3  # the shares of towns that have each


def generate_town(seed: int) -> str:
    """Return a random town as OpenDRIVE text; the same seed always gives the same text."""
    rng = random.Random(int(seed))
    # Drawn once, or else the towns that are harder to lay out would be rarer than stated.
    left_hand, motorway, roundabout = (rng.random() < p for p in (LEFT_HAND, MOTORWAY, ROUNDABOUT))
    while True:
        try:
            town = grid.lay_out(rng, motorway, roundabout)
        except NoRoom:
            continue
        if checks.is_connected(town) and not checks.has_overlap(town):
            return writer.to_opendrive(town, f"town_{seed}", left_hand, rng.uniform(-3.14, 3.14))
