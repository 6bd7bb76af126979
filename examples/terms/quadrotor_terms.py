"""A reward and a termination for the quadrotor: keep the nose along x, and stay under a ceiling."""

from realward_sim import terms
from realward_sim.quadrotor.terms import QuadrotorState


@terms.reward
def heading(state: QuadrotorState):
    """Give the cosine of the angle between the nose and the world's x axis."""
    return state.rotation[:, 0, 0]


@terms.termination
def ceiling(state: QuadrotorState, height: float):
    """Fail more than `height` metres above the target."""
    return state.position[:, 2] - state.target_position[:, 2] > height
