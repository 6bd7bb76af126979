"""A reward and a termination for the Go2: walk low, and never leap."""

from realward_sim import terms
from realward_sim.legged.terms import LeggedState


@terms.reward
def crouch(state: LeggedState, height: float, scale: float = 0.05):
    """Give 1 with the base `height` metres above the ground, falling off over `scale` metres."""
    return (-(state.height - height).abs() / scale).exp()


@terms.termination
def airborne(state: LeggedState, clearance: float):
    """Fail when every foot is more than `clearance` metres above the ground."""
    return (state.foot_clearance > clearance).all(dim=1)
