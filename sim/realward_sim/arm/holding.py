"""Holds a simulated arm still for the sentences that its policy must not act on."""

import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.instructions import Repertoire
from realward_hardware.manifest import Manifest
from realward_hardware.robots import arm
from realward_sim.interfaces import Controller, Tensors


class HoldingController(Controller):
    """Passes on a policy's targets, or holds the first pose if it must refuse the sentence."""

    def __init__(self, policy: Controller, repertoire: Repertoire) -> None:
        self._policy, self.repertoire = policy, repertoire
        self._poses: Tensor | None = None  # NaN until an episode's first step

    @override
    def start(self, num_envs: int) -> None:
        self._policy.start(num_envs)
        self._poses = None

    @override
    def forget(self, worlds: Tensor) -> None:
        self._policy.forget(worlds)
        if self._poses is not None:
            self._poses = self._poses.masked_fill(worlds[:, None], torch.nan)

    @override
    def act(self, observation: Tensors) -> Tensors:
        joints = observation[arm.JOINT_POSITION.name]
        # Following the measured angles would let the arm sink under its weight.
        poses = joints.clone() if self._poses is None else self._poses
        self._poses = torch.where(poses.isnan(), joints, poses)
        texts = map(arm.text_of, observation[arm.INSTRUCTION_TEXT.name].cpu().numpy())
        held = torch.tensor([bool(self.repertoire.refusal(text)) for text in texts])
        if held.all():
            return {arm.JOINT_TARGET.name: self._poses}
        targets = self._policy.act(observation)[arm.JOINT_TARGET.name]
        held = held.to(joints.device)[:, None]
        return {arm.JOINT_TARGET.name: torch.where(held, self._poses, targets)}


def within_repertoire(controller: Controller, manifest: Manifest) -> Controller:
    """Hold a controller to its manifest's repertoire, if it is an arm's that reads text."""
    if not {arm.INSTRUCTION, arm.INSTRUCTION_TEXT} & set(manifest.inputs):
        return controller
    return HoldingController(controller, Repertoire.of(manifest))


def held_warnings(repertoire: Repertoire, instructions: list[str]) -> list[str]:
    """Return a warning that says in how many of these episodes the arm held still, and why."""
    if not (reasons := list(filter(None, map(repertoire.refusal, instructions)))):
        return []
    share = f"{len(reasons)} of {len(instructions)} episodes"
    return [f"The arm held still in {share}. In the first of those: {reasons[0]}"]
