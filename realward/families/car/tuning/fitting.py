"""What tuning any model takes: the optimiser's loop, and running frozen layers only once."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from tqdm import tqdm

from realward.families.car.tuning.settings import Recipe
from realward_hardware.errors import CheckError, InputError

PASS_SIZE = 16  # scenes in a pass without gradients
WARM_UP = 0.05  # of the updates
MAX_KEPT_BYTES = 4e9
SAME = 0.1  # relative error between two ways to one output; bfloat16 alone gives a few percent

Item = TypeVar("Item")


def in_passes(items: Sequence[Item], label: str) -> Iterator[Sequence[Item]]:
    """The items in batches that fit one pass without gradients, with a progress bar."""
    for start in tqdm(range(0, len(items), PASS_SIZE), desc=label, disable=None, leave=False):
        yield items[start : start + PASS_SIZE]


def fit(
    loss_of: Callable[[list[int]], Tensor], weights: list[Tensor], scenes: int, recipe: Recipe
) -> list[float]:
    """Minimise the loss by AdamW, with warm-up and linear decay. Returns each update's loss."""
    updates = recipe.epochs * math.ceil(scenes / recipe.batch_size)
    optimiser = torch.optim.AdamW(weights, recipe.learning_rate, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda done: min((done + 1) / (WARM_UP * updates), 1 - done / updates)
    )
    orders = (torch.randperm(scenes) for _ in range(recipe.epochs))
    batches = (batch.tolist() for order in orders for batch in order.split(recipe.batch_size))
    losses: list[float] = []
    for batch in tqdm(batches, desc="tuning", total=updates, disable=None, leave=False):
        loss = loss_of(batch)
        if not loss.isfinite():
            raise CheckError(
                f"The loss of update {len(losses)} is not finite. Lower learning_rate."
            )
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    return losses


class _Reached(Exception):
    pass


class TopLayers:
    """Splits a transformer's stack, so that what enters its top layers can be kept and replayed."""

    def __init__(self, stack: Any, count: int, key: str) -> None:
        """`stack` is the module that has the `layers`, and `key` the setting that gave `count`."""
        self._stack, self._key = stack, key
        if not isinstance(getattr(stack, "layers", None), nn.ModuleList):
            raise self._unsuited()
        if count > len(stack.layers):
            raise InputError(f"{key}={count} is more than this model's {len(stack.layers)} layers.")
        self.layers = stack.layers[-count:]

    @torch.no_grad()
    def entering(self, run: Callable[[], Any]) -> Tensor:
        """Runs the model as far as the top layers, and gives their input."""

        def stop(_: nn.Module, inputs: tuple[Any, ...]) -> None:
            raise _Reached(*inputs[:1])

        with self.layers[0].register_forward_pre_hook(stop):
            try:
                run()
            except _Reached as reached:
                if reached.args:
                    return reached.args[0].cpu()
        raise self._unsuited()

    @contextlib.contextmanager
    def resumed(self, hidden: Tensor) -> Iterator[None]:
        """Meanwhile the stack is its top layers alone, and they start from `hidden`."""
        whole, self._stack.layers = self._stack.layers, self.layers
        try:
            with self.layers[0].register_forward_pre_hook(lambda _, given: (hidden, *given[1:])):
                yield
        finally:
            self._stack.layers = whole

    def check(self, resumed: Tensor, whole: Tensor, kept: Tensor, scenes: int) -> None:
        """Refuses unless one scene's output is the same both ways, and all like `kept` will fit."""
        if not (resumed - whole).norm() <= SAME * (whole - whole.mean()).norm():
            raise self._unsuited()
        if (size := kept.nbytes * scenes) > MAX_KEPT_BYTES:
            raise InputError(
                f"The frozen layers' output would take {size / 1e9:.1f} GB, and the limit is "
                f"{MAX_KEPT_BYTES / 1e9:g}. Lower scenes or picture_size, or set {self._key}=null."
            )

    def _unsuited(self) -> InputError:
        return InputError(f"This model's top layers cannot run alone. Set {self._key}=null.")
