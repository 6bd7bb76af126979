"""What the viewer's user may change in a legged robot's world."""

from collections.abc import Callable, Sequence

from realward_hardware.channels import Array
from realward_sim.interfaces.controls import Hook, Push, Slider
from realward_sim.legged.settings import Commands
from realward_sim.legged.state import LeggedState
from realward_sim.terms.controls import command_hook

_COMMAND = "velocity_command"
_UNITS = {"forward": "m/s", "sideways": "m/s", "yaw_rate": "rad/s"}


def hooks(
    state: LeggedState,
    ranges: Commands,
    draws: dict[str, Array],
    use_draws: Callable[[dict[str, Array]], None],
    prolong: Callable[[int], None],
    world: int,
) -> list[Hook]:
    """Return the velocity command within its trained `ranges`, a push, a load and the friction."""

    def command(column: int, name: str) -> Hook:
        low, high = getattr(ranges, name)
        slider = Slider(name, min(low, 0.0), max(high, 0.0), _UNITS[name])
        return command_hook(state, world, slider, prolong, _COMMAND, column)

    def drawn(slider: Slider, scale: float = 1.0) -> Hook:
        values = draws[slider.name]

        def write(value: float) -> None:
            if values[world] != value / scale:  # remaking the model is slow
                values[world] = value / scale
                use_draws(draws)

        return Hook(slider, write, lambda: scale * float(values[world]))

    def push(change: Sequence[float]) -> None:
        changes = state.zeros(3)
        changes[world, :2] = state.constant(*change)
        state.shift("velocity", changes)
        state.refresh()

    mass = state.robot.skeleton.mass
    return [
        *(command(*each) for each in enumerate(_UNITS) if _COMMAND in state.commands),
        Hook(Push("velocity", 1.0, "m/s", (("forward", "back"), ("left", "right"))), push),
        drawn(Slider("added_mass", -0.2 * mass, mass, "kg"), mass),
        drawn(Slider("friction", 0.15, 2.0)),  # on less, MuJoCo's contacts throw the robot up
    ]
