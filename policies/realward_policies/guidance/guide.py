"""Asks the teachers about every transition, and writes what they answer into replay."""

from typing import Any

import torch
from torch import Tensor

from realward_hardware.errors import InputError
from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.off_policy import Batch, OffPolicyLearner, learnable
from realward_policies.guidance.answer_index import AnswerIndex
from realward_policies.guidance.bonus import AlignmentBonus, are_probabilities
from realward_policies.guidance.settings import GuidanceSettings
from realward_sim.interfaces import StateTree, Teacher

ROUNDING = 1e-5  # by which a command at its limit may pass ±1 as an action
RECOUNT_EVERY = 8  # steps of all worlds between two searches of replay for answered transitions


def guide_columns(interaction: Interaction) -> dict[str, int]:
    """The widths of what a `Guide` keeps in replay. All are 0 until an answer comes."""
    actions = interaction.policy.action_map.size
    return {"teacher_action": actions, "taught": 1, "bonus": 1, "judged": 1}


class Guide:
    """`teacher` answers with commands, and `judge` with the probabilities of the anchors."""

    def __init__(self, settings: GuidanceSettings, learner: OffPolicyLearner) -> None:
        self.settings, self._learner, self._replay = settings, learner, learner.replay
        self._interaction, self._action_map = learner.interaction, learner.policy.action_map
        bounds = torch.cat([-self._action_map.action_low, self._action_map.action_high])
        if self._action_map.squared or (bounds != 1).any():
            raise InputError("A teacher's commands need features.action.map=linear.")
        self.teacher: Teacher | None = None
        self.judge: Teacher | None = None
        self.taught, self.judged = (
            AnswerIndex(self._replay, "taught"),
            AnswerIndex(self._replay, "judged"),
        )
        self._bonus = AlignmentBonus(settings.clip_bonus.weight, self._action_map)
        self._blank = {
            name: torch.zeros(self._interaction.env.num_envs, width, device=learner.device)
            for name, width in guide_columns(self._interaction).items()
        }
        self._scenes: dict[str, Tensor]
        self._forget()

    @property
    def vmr_weight(self) -> float:
        return self._trust * self.settings.vmr.weight_at(self._interaction.env_steps)

    @property
    def awag_weight(self) -> float:
        return self._trust * self.settings.awag.weight_at(self._interaction.env_steps)

    @property
    def _trust(self) -> float:
        """A few answers would be in every batch, and be learned by heart."""
        if not self.teacher:
            return 0.0
        needed = self.settings.trusted_after
        return min(self.taught.counts["answers"] / needed, 1.0) ** 2 if needed else 1.0

    @torch.no_grad()
    def take(self, action: Tensor) -> None:
        """In place of the learner's own. The question is the scene in which `action` was chosen."""
        self._receive()
        step = self._learner.take(action, True, **self._blank).step
        if not (self.teacher or self.judge):
            return
        if self._scenes:
            keep = learnable(step)
            scenes = {name: value[keep] for name, value in self._scenes.items()}
            for model, ledger in ((self.teacher, self.taught), (self.judge, self.judged)):
                if model:
                    model.ask(ledger.ids_of_newest(int(keep.sum())), scenes)
        spec = self._interaction.env.spec
        channels = spec.robot.inputs if spec.robot else spec.observations
        self._scenes = {c.name: step.observation[c.name].clone() for c in channels}

    def sample(self, size: int) -> Batch:
        """Uniform, but for `answered_share` of the rows, so that a slow teacher is heard too."""
        random, device = self._learner.random, self._learner.device
        chosen = torch.randint(len(self._replay), (size,), generator=random, device=device)
        # Never more rows than there are answers, or the first few would fill the whole share.
        if count := min(round(self.settings.answered_share * size), len(self._answered)):
            picks = torch.randint(len(self._answered), (count,), generator=random, device=device)
            chosen[:count] = self._answered[picks]
        return self._replay.rows(chosen)

    def state_dict(self) -> StateTree:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: StateTree) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self._forget()

    def _parts(self) -> dict[str, Any]:
        return {"taught": self.taught, "judged": self.judged, "bonus": self._bonus}

    def _forget(self) -> None:
        """An engine restores no observation, so the first step after this asks nothing."""
        self._scenes = {}
        self._answered, self._until_recount = torch.zeros(0, dtype=torch.long), 0

    def _receive(self) -> None:
        column, device = self._replay.column, self._learner.device
        if self.teacher and (answers := self.teacher.collect()).ids:
            action = (answers.values.to(device) - self._action_map.centre) / self._action_map.scale
            sound = (action.abs() <= 1 + ROUNDING).all(dim=1)  # false for NaN too
            rows, slots = self.taught.accept(answers.ids, sound)
            column("teacher_action")[slots] = action[rows].clamp(-1, 1)
        if self.judge and (answers := self.judge.collect()).ids:
            rows, slots = self.judged.accept(answers.ids, are_probabilities(answers.values))
            if len(rows):
                bonus = self._bonus(answers.values[rows], column("action")[slots])
                column("bonus")[slots] = bonus[:, None].to(device)
        if not self._until_recount:
            self._recount()
        self._until_recount = (self._until_recount - 1) % RECOUNT_EVERY

    def _recount(self) -> None:
        masks = ["taught"] * bool(self.vmr_weight or self.awag_weight) + ["judged"] * bool(
            self.judge
        )
        self._answered = self._answered[:0]
        if masks and self.settings.answered_share:
            either = torch.cat([self._replay.column(name) for name in masks], dim=1).any(dim=1)
            self._answered = either.nonzero()[:, 0]


def taught_rows(batch: Batch) -> Tensor:
    """The numbers of the rows that hold a teacher's action."""
    return batch["taught"][:, 0].nonzero()[:, 0]
