"""Binds the viewer's controls to the tensors and the commands of a `State`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from realward_hardware.errors import InputError, suggest
from realward_sim.interfaces import Tensors
from realward_sim.interfaces.controls import Hook, Push, Slider
from realward_sim.terms.state import State


def tensor_hook(state: State, world: int, control: Slider | Push, name: str = "") -> Hook:
    """Bind a control to the state's tensor `name`, which is by default the control's own name.

    A slider sets the world's whole row. A push adds to as many of its values as it has axes.
    """
    name = name or control.name

    def row() -> torch.Tensor:
        values: torch.Tensor = getattr(state, name)  # a step may have replaced the tensor
        return values[world : world + 1].view(1, -1)[0]

    def fill(value: float) -> None:
        row().fill_(value)
        state.refresh()

    def add(change: Sequence[float]) -> None:
        row()[: len(change)] += state.constant(*change)
        state.refresh()

    if isinstance(control, Slider):
        return Hook(control, fill, lambda: float(row().float().mean()))
    if len(control.axes) > len(row()):
        raise InputError(f"The push on {name!r} has more axes than its {len(row())} values.")
    return Hook(control, add)


def command_hook(
    state: State,
    world: int,
    slider: Slider,
    prolong: Callable[[int], None],
    name: str = "",
    column: int | None = None,
) -> Hook:
    """Bind a slider to a command term, or to one `column` of it. The episode then runs on."""
    name, columns = name or slider.name, slice(None) if column is None else column

    def write(value: float) -> Tensors:
        state.commands[name][world, columns] = value
        state.refresh()
        prolong(world)
        return {name: state.commands[name]}

    def read() -> float:
        return float(state.commands[name][world, columns].float().mean())

    return Hook(replace(slider, drives=True), write, read)


def declared_hooks(
    state: State, world: int, controls: Sequence[Slider | Push], prolong: Callable[[int], None]
) -> list[Hook]:
    """Bind controls that are each named after a command term, or a tensor that events may write."""
    hooks = []
    for control in controls:
        if isinstance(control, Slider) and control.name in state.commands:
            hooks.append(command_hook(state, world, control, prolong))
        elif control.name in state.writable:
            hooks.append(tensor_hook(state, world, control))
        else:
            raise InputError(
                f"{type(state).__name__}.controls names {control.name!r}, which is no command term "
                f"and no tensor from `start`. "
                f"{suggest(control.name, [*state.commands, *state.writable])}"
            )
    return hooks
