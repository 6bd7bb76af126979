"""What the viewer's user may change in a car's world."""

from collections.abc import Sequence

from realward_hardware.channels import Channel
from realward_sim.driving.state import HAZARDS
from realward_sim.driving.terms import CarState
from realward_sim.driving.worlds import Worlds
from realward_sim.interfaces import Tensors
from realward_sim.interfaces.controls import Hook, Push, Slider, Trigger
from realward_sim.terms.controls import tensor_hook


def hooks(state: CarState, worlds: Worlds, actions: Sequence[Channel], world: int) -> list[Hook]:
    """Return the pedals and the wheel, a sideways shove, the hazards, and two of the dynamics."""

    def by_hand(column: int, channel: Channel) -> Hook:
        def write(value: float) -> Tensors:
            commands = state.command[:, column : column + 1].clone()
            commands[world] = value
            return {channel.name: commands}

        slider = Slider(channel.name, channel.low[0], channel.high[0], channel.unit, drives=True)
        return Hook(slider, write, lambda: float(state.command[world, column]))

    def shove(change: Sequence[float]) -> None:
        left = state.direction[world].flip(0) * state.constant(-1.0, 1.0)
        state.position[world] += change[0] * left

    def make_due(hazard: str) -> None:
        worlds.world["hazard_due"][world, HAZARDS.index(hazard)] = 0.0
        worlds.world["hazard_rest"][world] = 0.0

    return [
        *(by_hand(*each) for each in enumerate(actions)),
        Hook(Push("position", 1.0, "m", (("left", "right"),)), shove),
        Hook(Trigger("hazard", HAZARDS), make_due),
        tensor_hook(state, world, Slider("grip", 0.5, 12.0, "m/s^2")),
        tensor_hook(state, world, Slider("steering_offset", -0.1, 0.1, "rad")),
    ]
