"""The errors of a Flow deck, added to the sensors' readings after each step.

It measures horizontal velocity, late and with a bias, and its position is the integral of that.
Height comes from a range finder, and has neither error. This has its own kernels, state and
random streams, so that a run without it is the same as if it did not exist.
"""

import numpy as np
import torch
import warp as wp

from realward_sim.engines.warp_engine import Records, WorldKernel
from realward_sim.quadrotor.kernels import Observation
from realward_sim.quadrotor.settings import FlowDeck

wp.set_module_options({"enable_backward": False})


@wp.struct
class Flow:
    """One world's errors."""

    lag: float  # s
    bias: wp.vec3  # m/s; z is zero here and below
    velocity: wp.vec3  # the true one, at the last step
    lag_error: wp.vec3  # m/s
    drift: wp.vec3  # m
    random_stream: int
    random_draws: int


@wp.func
def level(vector: wp.vec3) -> wp.vec3:
    """Return the horizontal part of a vector."""
    return wp.vec3(vector[0], vector[1], 0.0)


@wp.func
def redrawn(last: Flow, seen: Observation, lag: wp.vec2, drift: float) -> Flow:
    """Draw the lag and the bias of a new episode."""
    rng = wp.rand_init(last.random_stream, last.random_draws)
    flow = Flow()
    flow.lag = wp.lerp(lag[0], lag[1], wp.randf(rng))
    along_x = wp.randn(rng)
    along_y = wp.randn(rng)
    flow.bias = drift * wp.vec3(along_x, along_y, 0.0)
    flow.velocity = level(seen.true_linear_velocity)
    flow.random_stream = last.random_stream
    flow.random_draws = last.random_draws + 1
    return flow


@wp.func
def distorted(seen: Observation, flow: Flow) -> Observation:
    """Return an observation with these errors added."""
    seen.position = seen.position + flow.drift
    seen.linear_velocity = seen.linear_velocity + flow.lag_error + flow.bias
    return seen


@wp.kernel
def advance_flow(
    seconds: float, flows: wp.array[Flow], final_observations: wp.array[Observation]
) -> None:
    """Advance the errors by one step, and add them to the observation that the step led to."""
    i = wp.tid()
    flow = flows[i]
    # The lag's exact solution for a constant acceleration, which holds for any lag, even zero.
    change = level(final_observations[i].true_linear_velocity) - flow.velocity
    decay = wp.exp(-seconds / wp.max(flow.lag, 1.0e-6))
    error = flow.lag_error * decay - change * (flow.lag * (1.0 - decay) / seconds)
    flow.drift = flow.drift + flow.bias * seconds - flow.lag * (change + error - flow.lag_error)
    flow.velocity = flow.velocity + change
    flow.lag_error = error
    flows[i] = flow
    final_observations[i] = distorted(final_observations[i], flow)


@wp.kernel
def restart_flow(
    lag: wp.vec2,
    drift: float,
    flows: wp.array[Flow],
    observations: wp.array[Observation],
    final_observations: wp.array[Observation],
    terminated: wp.array[wp.bool],
    truncated: wp.array[wp.bool],
    invalid: wp.array[wp.bool],
) -> None:
    """Draw new errors where an episode has ended, and add the errors to the next observation."""
    i = wp.tid()
    flow = flows[i]
    if terminated[i] or truncated[i] or invalid[i]:
        flow = redrawn(flow, observations[i], lag, drift)
    observations[i] = distorted(observations[i], flow)
    if invalid[i]:
        final_observations[i] = observations[i]
    flows[i] = flow


class FlowDeckErrors:
    """Adds the errors: `advance` to the `final` observation, and then `restart` to the next.

    `flags` are the step's terminated, truncated and invalid.
    """

    def __init__(
        self,
        settings: FlowDeck,
        seconds: float,
        seed: int,
        seen: Records,
        final: Records,
        flags: tuple[torch.Tensor, ...],
    ) -> None:
        worlds, device = len(seen.words), seen.words.device
        self.flows = Records(Flow, worlds, device)
        streams = np.random.SeedSequence(seed, spawn_key=(1,)).generate_state(worlds)
        self.flows["random_stream"][:] = torch.from_numpy(streams.view(np.int32))
        drawing = (wp.vec2(*settings.lag), settings.drift, self.flows)
        self.advance = WorldKernel(advance_flow, worlds, device, (seconds, self.flows, final))
        self.restart = WorldKernel(restart_flow, worlds, device, (*drawing, seen, final, *flags))
