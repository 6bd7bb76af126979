"""Asks the teachers about every transition, and writes what they answer into replay."""

from itertools import compress

import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.data.batch import Batch, copied_to_host
from realward_policies.data.state import Stateful
from realward_policies.data.teachers.answer_index import AnswerIndex
from realward_policies.data.teachers.bonus import AlignmentBonus, are_probabilities
from realward_policies.data.teachers.settings import GuidanceSettings
from realward_policies.data.transitions import Transitions, learnable
from realward_sim.interfaces import StateTree, Teacher
from realward_sim.interfaces.graphs import HOST

ROUNDING = 1e-5  # by which a command at its limit may pass ±1 as an action
RECOUNT_EVERY = 8  # steps of all worlds between two searches of replay for answered transitions


def guide_columns(actions: int) -> dict[str, int]:
    """The widths of what a `Guide` keeps in replay. All are 0 until an answer comes."""
    return {"teacher_action": actions, "taught": 1, "bonus": 1, "judged": 1}


class Guide(Stateful):
    """Frozen teachers' labels for replay: commands from `teacher`, and a bonus from `judge`."""

    saved = ("taught", "judged", "bonus")

    def __init__(self, settings: GuidanceSettings, replay: Transitions) -> None:
        self.settings, self._replay, self._interaction = settings, replay, replay.interaction
        self._action_map = replay.interaction.policy.action_map
        bounds = torch.cat([-self._action_map.action_low, self._action_map.action_high])
        if self._action_map.squared or (bounds != 1).any():
            raise InputError("A teacher's commands need features.action.map=linear.")
        self._centre, self._scale = self._action_map.centre.cpu(), self._action_map.scale.cpu()
        self.teacher: Teacher | None = None
        self.judge: Teacher | None = None
        self.taught, self.judged = AnswerIndex(replay, "taught"), AnswerIndex(replay, "judged")
        self.bonus = AlignmentBonus(settings.clip_bonus.weight, self._action_map)
        self._blank = {
            name: torch.zeros(self._interaction.env.num_envs, width, device=replay.device)
            for name, width in guide_columns(self._action_map.size).items()
        }
        self._scenes: dict[str, Tensor]
        self._forget()

    @property
    def vmr_weight(self) -> float:
        """The present weight of Value-Margin Regularisation, which is 0 without a teacher."""
        return self._trust * self.settings.vmr.weight_at(self._interaction.env_steps)

    @property
    def awag_weight(self) -> float:
        """The present weight of action guidance, which is 0 without a teacher."""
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
        """Store a step as `Transitions.take` does, and ask about the scene in which it began."""
        self._receive()
        before = self._replay.added
        step = self._replay.take(action, True, **self._blank).step
        if not (self.teacher or self.judge):
            return
        if self._scenes:
            scenes = copied_to_host(self._scenes | {"/keep": learnable(step)})
            keep, written = scenes.pop("/keep"), self._replay.added - before
            scenes = {name: value[keep] for name, value in scenes.items()}
            own = keep.tolist() if written == len(keep) else [True] * written  # not stand-ins
            for model, index in ((self.teacher, self.taught), (self.judge, self.judged)):
                if model:
                    model.ask(list(compress(index.ids_of_newest(written), own)), scenes)
        spec = self._interaction.env.spec
        channels = spec.robot.inputs if spec.robot else spec.observations
        self._scenes = {c.name: step.observation[c.name].clone() for c in channels}

    def sample(self, size: int, random: torch.Generator) -> Batch:
        """Draw a batch, `answered_share` of it from the rows that a teacher has answered."""
        device = self._replay.device
        chosen = torch.randint(len(self._replay), (size,), generator=random, device=device)
        # Never more rows than there are answers, or the first few would fill the whole share.
        if count := min(round(self.settings.answered_share * size), len(self._answered)):
            picks = torch.randint(len(self._answered), (count,), generator=random, device=device)
            chosen[:count] = self._answered[picks]
        return self._replay.rows(chosen)

    @override
    def load_state_dict(self, state: StateTree) -> None:
        super().load_state_dict(state)
        self._forget()

    def _forget(self) -> None:
        """An engine restores no observation, so the first step after this asks nothing."""
        self._scenes = {}
        self._answered, self._until_recount = torch.zeros(0, dtype=torch.long), 0

    def _receive(self) -> None:
        column, device = self._replay.column, self._replay.device
        if self.teacher and (answers := self.teacher.collect()).ids:
            action = (answers.values - self._centre) / self._scale
            usable = (action.abs() <= 1 + ROUNDING).all(dim=1)  # false for NaN too
            rows, slots = self.taught.accept(answers.ids, usable)
            column("teacher_action")[slots] = (
                action[rows].clamp(-1, 1).to(device, non_blocking=True)
            )
        if self.judge and (answers := self.judge.collect()).ids:
            rows, slots = self.judged.accept(answers.ids, are_probabilities(answers.values))
            if len(rows):
                bonus = self.bonus(answers.values[rows], column("action")[slots])
                column("bonus")[slots] = bonus[:, None].to(device, non_blocking=True)
        if not self._until_recount:
            self._recount()
        self._until_recount = (self._until_recount - 1) % RECOUNT_EVERY

    def _recount(self) -> None:
        masks = ["taught"] if self.vmr_weight or self.awag_weight else []
        if self.judge:
            masks.append("judged")
        self._answered = self._answered[:0]
        if masks and self.settings.answered_share:
            either = torch.cat([self._replay.column(name) for name in masks], dim=1).any(dim=1)
            self._answered = either.nonzero()[:, 0]


def taught_rows(batch: Batch) -> tuple[Tensor | slice, Tensor | float]:
    """The rows to compute a teacher's losses on, and 1 for each of them that holds its action.

    A CPU picks out those rows. A GPU takes them all, since picking would make the host wait.
    """
    taught = batch["taught"]
    return (taught[:, 0].nonzero()[:, 0], 1.0) if taught.device == HOST else (slice(None), taught)
