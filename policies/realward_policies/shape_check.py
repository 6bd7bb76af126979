"""Tries an encoder and a head once before training, since a wrong shape may broadcast unseen."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor

from realward_hardware.errors import InputError
from realward_policies.heads import Head
from realward_policies.heads.head import MirrorMixture
from realward_policies.policy import Policy

Shape = tuple[int, ...]


def require_shapes(policy: Policy, needs: Collection[str], model: str, head: str) -> None:
    """Raises InputError for a wrong shape from the encoder, or from a head's method in `needs`.

    `model` and `head` are their kinds. The policy and torch's random streams stay as they are.
    """
    network, actions = policy.network, policy.action_map.size
    own, width = network.head, network.code_size
    if isinstance(own, MirrorMixture):
        own, width = own.inner, width // 2
        needs = [*needs, "log_prob"] if "rsample" in needs else needs
    steps, worlds = [n for n in (2, 3, 5) if n != actions][:2]  # so no axis passes for another
    modes = {module: module.training for module in network.modules()}
    network.eval()  # or batch normalisation would learn from these rows
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            for rows in ((worlds,), (steps, worlds)):
                shapes = policy.features.shapes
                features = {name: torch.zeros(*rows, *shape) for name, shape in shapes.items()}
                where = f"The encoder of model={model}: forward"
                code = _called(where, rows, network.encoder, features)
                _require(where, code, (*rows, network.encoder.size), "`size` numbers for each row")
                _try_head(own, f"head={head}", needs, torch.zeros(*rows, width), actions)
    finally:
        for module, training in modes.items():
            module.training = training


def _try_head(head: Head, name: str, needs: Collection[str], code: Tensor, actions: int) -> None:
    rows, random = tuple(code.shape[:-1]), torch.Generator().manual_seed(0)
    each_action = (*rows, actions), "one number for each action in each row"
    each_row = rows, "one number for each row, summed over the actions"

    def called(method: str, *arguments: Any) -> Any:
        return _called(f"{name}: {method}", rows, getattr(head, method), *arguments)

    outputs = called("forward", code)
    own_axes = tuple(getattr(outputs, "shape", ())[len(rows) :])
    _require(f"{name}: forward", outputs, rows + own_axes, "one tensor that keeps the rows")
    action = torch.zeros(*rows, actions)
    for method, arguments in (("mode", ()), ("sample", (random,))):
        if method in needs and head.gives(method):
            action = _require(
                f"{name}: {method}", called(method, outputs, *arguments), *each_action
            )
    if "rsample" in needs:
        pair = called("rsample", outputs, random)
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise InputError(
                f"{name}: rsample must give a pair: an action and its log-probability."
            )
        _require(f"{name}: rsample's action", pair[0], *each_action)
        _require(f"{name}: rsample's log-probability", pair[1], *each_row)
    given = (action.detach(),)
    for method, taken in (("log_prob", given), ("entropy", ()), ("loss", given)):
        if method in needs:
            _require(f"{name}: {method}", called(method, outputs, *taken), *each_row)
    if head.gives("std"):
        _require(f"{name}: std", called("std", outputs), (), "one number for all rows")


def _called(where: str, rows: Shape, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # a user's module can fail in any way
        raise InputError(
            f"{where} failed on rows of shape {rows}, but must take any leading axes. "
            f"{type(error).__name__}: {error}"
        ) from error


def _require(where: str, value: Any, shape: Shape, meaning: str) -> Tensor:
    if isinstance(value, Tensor) and value.shape == shape:
        return value
    gave = (
        f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
    )
    raise InputError(f"{where} gave {gave}. It must give a tensor of shape {shape}: {meaning}.")
