"""What the viewer's user may change in a quadrotor's world."""

import math
from collections.abc import Sequence

from realward_sim.interfaces import Tensors
from realward_sim.interfaces.controls import Hook, Point, Push, Slider
from realward_sim.quadrotor.columns import Table
from realward_sim.quadrotor.settings import Flight
from realward_sim.quadrotor.terms import QuadrotorState
from realward_sim.terms.controls import tensor_hook

LEASH = 0.5  # of max_error: the furthest that a dragged target gets ahead of the vehicle
_WORLD_AXES = (("+x", "-x"), ("+y", "-y"), ("up", "down"))


def hooks(state: QuadrotorState, worlds: Table, flight: Flight, world: int) -> list[Hook]:
    """Return a target to drag, a push, and the mass."""

    def aim(place: Sequence[float]) -> Tensors:
        # A far target would end the episode as `off_target`, so the vehicle is led there.
        ahead = state.constant(*place) - state.position[world]
        ahead *= min(1.0, LEASH * flight.max_error / max(float(ahead.norm()), 1e-9))
        target = state.position[world] + ahead
        # A path of no frequency stands still at its amplitude.
        worlds["path.amplitude"][world] = target
        worlds["path.frequency"][world], worlds["path.phase"][world] = 0.0, math.pi / 2
        worlds["step_limit"][world] = state.steps[world] + flight.episode_steps
        state.target_position[world] = target
        state.target_velocity[world] = state.target_acceleration[world] = 0.0
        names = ("target_position", "target_velocity", "target_acceleration")
        for name in state.commands.keys() & names:  # a user's own command term
            state.commands[name][world] = getattr(state, name)[world]
        return {name: getattr(state, name) for name in names}

    mass = float(state.mass[world])
    return [
        Hook(Point("target"), aim, lambda: state.target_position[world].tolist()),
        tensor_hook(state, world, Push("velocity", 1.0, "m/s", _WORLD_AXES)),
        tensor_hook(state, world, Slider("mass", 0.5 * mass, 2 * mass, "kg")),
    ]
