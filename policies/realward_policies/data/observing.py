"""What a policy and its critic make of a step: the features' memory, and the next features."""

from dataclasses import dataclass

import torch
from torch import Tensor

from realward_policies.features import VECTOR, Features, flattened
from realward_sim.interfaces import Tensors, native
from realward_sim.interfaces.fusion import FusedKernel, UnfusableError, fuse

# A fused kernel takes a second to build, and longer the more numbers it reads and writes.
_LEAST_WORLDS, _MOST_NUMBERS = 64, 4096


@dataclass(frozen=True)
class Seen:
    """Unnormalised features, and each term's memory before the action is known."""

    actor_input: dict[str, Tensor]
    critic_input: Tensor
    pending: list[Tensor]


class Observer:
    """Runs the actor's and the critic's features, as one C kernel if all terms are built in."""

    def __init__(self, actor: Features, critic: Features, critic_sees_actor: bool) -> None:
        self._actor, self._critic, self._critic_sees_actor = actor, critic, critic_sees_actor
        self._channels = list(dict.fromkeys(c.name for c in actor.channels + critic.channels))
        self._has_tried = False
        self.kernel: FusedKernel | None = None

    def see(self, observation: Tensors, memory: Tensor) -> Seen:
        """The features of any rows."""
        actor_input, pending = self._actor(observation, memory)
        own = self._critic(observation, actor_input[VECTOR][:, :0])[0][VECTOR]
        both = torch.cat([flattened(actor_input), own], dim=1) if self._critic_sees_actor else own
        return Seen(actor_input, both, pending)

    def after(
        self, pending: list[Tensor], applied: Tensor, ended: Tensor, observation: Tensors
    ) -> tuple[Tensor, Seen]:
        """The memory once an action was `applied`, and what is seen next. `ended` worlds forget."""
        if self.kernel is None and self._has_tried:
            return self._in_torch(pending, applied, ended, observation)
        inputs = {"/applied": applied, "/ended": ended} | _named(pending)
        inputs |= {name: observation[name] for name in self._channels}
        if not self._has_tried:
            self._has_tried, self.kernel = True, self._fused(inputs, pending)
        if self.kernel is None:
            return self._in_torch(pending, applied, ended, observation)
        outputs = self.kernel(inputs)
        seen = Seen({VECTOR: outputs["actor"]}, outputs["critic"], _listed(outputs, pending))
        return outputs["memory"] if "memory" in outputs else applied[:, :0], seen

    def _in_torch(
        self, pending: list[Tensor], applied: Tensor, ended: Tensor, observation: Tensors
    ) -> tuple[Tensor, Seen]:
        memory = self._actor.remember(pending, applied)
        return memory, self.see(observation, memory.masked_fill(ended[:, None], 0.0))

    def _fused(self, examples: Tensors, pending: list[Tensor]) -> FusedKernel | None:
        def step(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
            before = _listed(inputs, [memory[:1] for memory in pending])
            memory, seen = self._in_torch(before, inputs["/applied"], inputs["/ended"], inputs)
            outputs = {"actor": seen.actor_input[VECTOR], "critic": seen.critic_input}
            return outputs | _named(seen.pending) | ({"memory": memory} if memory.numel() else {})

        try:
            return fuse(step, examples) if self._can_fuse(examples) else None
        except UnfusableError:
            return None

    def _can_fuse(self, examples: Tensors) -> bool:
        """A trace would freeze weights, and whatever a user's term keeps outside its memory."""
        ended, stacks = examples["/ended"], (self._actor, self._critic)
        numbers = sum(value[0].numel() for value in examples.values())
        kinds = (type(term) for stack in stacks for term in stack.terms)
        return (
            len(ended) >= _LEAST_WORLDS
            and numbers + sum(stack.size for stack in stacks) <= _MOST_NUMBERS
            and list(self._actor.shapes) == [VECTOR]
            and all(kind.__module__.startswith("realward_policies.") for kind in kinds)
            and not any(stack.state_dict() for stack in stacks)
            and native.runs_on(ended.device)
        )


def _named(pending: list[Tensor]) -> dict[str, Tensor]:
    return {f"/{place}": memory for place, memory in enumerate(pending) if memory.shape[1]}


def _listed(named: Tensors, like: list[Tensor]) -> list[Tensor]:
    """The inverse of `_named`. Terms without a memory keep their empty one."""
    return [named.get(f"/{place}", empty) for place, empty in enumerate(like)]
