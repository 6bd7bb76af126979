"""A controller of the user's own: how it is found, what it may see, and what it must give."""

import inspect
import pkgutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from realward.evaluation.channel_view import Observation
from realward.evaluation.checked_commands import CommandCheck
from realward_hardware.errors import InputError, suggest
from realward_sim.interfaces import Controller, EnvSpec, Tensors

METHODS = {"start": ["num_envs"], "forget": ["worlds"], "act": ["observation"]}
EXTRA = "extra_channels"
"""The attribute in which a controller names the simulator-only channels that it reads."""


def imported(name: str) -> Any:
    """What a typed `MODULE:CLASS` names. The module may also lie in the current folder."""
    sys.path.append(here := str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except ModuleNotFoundError as error:
        advice = "Install it, or set PYTHONPATH."
        raise InputError(f"policy={name} cannot be imported ({error}). {advice}") from None
    except Exception as error:  # a user's module can fail in any way
        reason = f"{type(error).__name__}: {error}"
        raise InputError(f"policy={name} cannot be imported: {reason}") from error
    finally:
        del sys.path[max(i for i, folder in enumerate(sys.path) if folder == here)]


def made(given: Any, name: str, spec: EnvSpec, device: torch.device) -> Any:
    """The controller itself. A class or function is called, with any of `spec` and `device`."""
    if not (inspect.isclass(given) or inspect.isroutine(given)):
        return given
    offered, signature = {"spec": spec, "device": device}, inspect.signature(given)
    arguments = {key: value for key, value in offered.items() if key in signature.parameters}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"{name} cannot be made a controller ({error}). A class is given only the arguments "
            "spec and device, and a controller has the methods start, forget and act."
        ) from None
    return given(**arguments)


class CheckedController:
    """Shows a user's controller only the robot's channels, and checks each of its commands.

    Commands are held within the actuators' limits, as a trained policy's are.
    """

    def __init__(self, own: Any, name: str, spec: EnvSpec, device: torch.device) -> None:
        self._own, self._name, self._spec, self._device = own, name, spec, device
        self._require_methods()
        self._offered = [channel.name for channel in spec.observations]
        sensed = [c.name for c in spec.robot.inputs] if spec.robot else self._offered
        extra = getattr(own, EXTRA, ())
        extra = [extra] if isinstance(extra, str) else list(extra)
        for channel in extra:
            if channel not in self._offered:
                raise InputError(
                    f"{name}.{EXTRA} names {channel!r}, which this task does not give. "
                    f"{suggest(str(channel), self._offered)}"
                )
        self._visible = [channel for channel in self._offered if channel in (*sensed, *extra)]
        self._channels = [c for c in spec.observations if c.name in self._visible]
        self.simulator_only = [channel for channel in extra if channel not in sensed]

    def start(self, num_envs: int) -> None:
        """Tell the controller to forget everything, and to expect this many worlds."""
        gave = f"{self._name}.act gave"
        self._check = CommandCheck(self._spec.actions, num_envs, self._device, gave)
        self._own.start(num_envs)

    def forget(self, worlds: Tensor) -> None:
        """Tell the controller in which worlds a new episode starts."""
        self._own.forget(worlds.clone())

    @torch.no_grad()
    def act(self, observation: Tensors) -> Tensors:
        """The controller's commands, as tensors on the task's device."""
        seen = Observation(self._channels, partial(self._read, observation))
        commands = self._check(self._own.act(seen))
        self._check.require_finite()
        return commands

    def _read(self, observation: Tensors, name: str) -> Tensor:
        if name in self._visible:
            return observation[name].clone()  # a simulator reuses its tensors
        problem = f"this task does not give. {suggest(str(name), self._visible)}"
        if name in self._offered:
            problem = f"only a simulator knows. To read it all the same, set {EXTRA} = [{name!r}]."
        raise _NoSuchChannelError(f"{self._name} read the channel {name!r}, which {problem}")

    def _require_methods(self) -> None:
        wanted = ", ".join(f"{method}({', '.join(names)})" for method, names in METHODS.items())
        for method, names in METHODS.items():
            if not callable(function := getattr(self._own, method, None)):
                raise InputError(f"{self._name} has no method {method}. A controller has {wanted}.")
            try:
                inspect.signature(function).bind(*names)
            except TypeError as error:
                raise InputError(
                    f"{self._name}.{method} cannot be called ({error}). A controller has {wanted}."
                ) from None


class _NoSuchChannelError(InputError, KeyError):
    """Also a KeyError, so that `observation.get` works."""

    __str__ = Exception.__str__  # a KeyError's own adds quotes


class HeldCommands:
    """Takes a controller's commands every `length` steps, or as an episode starts, and holds them.

    The controller always acts on the whole batch, since its memory has a row for each world.
    """

    def __init__(self, controller: Controller, length: int, device: torch.device) -> None:
        self.controller, self._length, self._device = controller, length, device

    def start(self, num_envs: int) -> None:
        """Forget everything, and expect this many worlds."""
        self.controller.start(num_envs)
        self._age = torch.full((num_envs,), self._length, device=self._device)
        self._held: dict[str, Tensor] = {}

    def forget(self, worlds: Tensor) -> None:
        """Start new episodes in the worlds where this mask is set."""
        self.controller.forget(worlds)
        self._age = self._age.masked_fill(worlds, self._length)

    def act(self, observation: Tensors) -> Tensors:
        """New commands in the worlds that are due, and the last ones in the others."""
        if (due := self._age >= self._length).any():
            for name, command in self.controller.act(observation).items():
                self._held.setdefault(name, command.clone())[due] = command[due]
        self._age = self._age.masked_fill(due, 0) + 1
        return {name: command.clone() for name, command in self._held.items()}
