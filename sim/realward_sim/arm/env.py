"""Batched arms at their tables."""

import copy
import math
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional
from typing_extensions import override

from realward_hardware.errors import CheckError
from realward_hardware.robots import arm
from realward_sim.arm import stills
from realward_sim.arm.channels import arm_spec
from realward_sim.arm.controls import hooks
from realward_sim.arm.demonstrator import Demonstrator
from realward_sim.arm.judge import Judge
from realward_sim.arm.layouts import SERVO_FIELDS
from realward_sim.arm.model import physics_steps
from realward_sim.arm.scene import POSED, table_scene
from realward_sim.arm.settings import Skill
from realward_sim.arm.spares import Spares
from realward_sim.arm.stage import Stage
from realward_sim.arm.terms import ArmState
from realward_sim.engines.mujoco_engine import make_engine
from realward_sim.interfaces import Scene, StateTree, Tensors
from realward_sim.interfaces.controls import Hook
from realward_sim.interfaces.graphs import HOST
from realward_sim.interfaces.trials import Demonstration, Progress, Trials
from realward_sim.terms.env import Advanced, TermEnv, overlaid
from realward_sim.terms.state import where

PHYSICS = ("geom_friction", "actuator_gainprm", "actuator_biasprm")
ATTEMPTS = 10  # layouts that the demonstrator may try for each demonstration


class ArmEnv(TermEnv[ArmState], Trials):
    """Arms at their tables, stepped one period at a time or played as `Trials`.

    Targets are held to the limits that the driver applies. A trial is a success if a termination
    with that outcome ends it.
    """

    def __init__(
        self, stage: Stage, back_end: str, num_envs: int, seed: int, training: bool = True
    ) -> None:
        settings, device = stage.settings, stage.device
        self.stage, self._back_end, self.skills = stage, back_end, tuple(settings.skills)
        self._random = torch.Generator().manual_seed(seed)
        self.engine = engine = make_engine(back_end, copy.copy(stage.model), num_envs, device)
        state = ArmState(self, settings.rate_hz, seed, device)
        spec = arm_spec(stage.robot, settings, stage.encoder.record())
        super().__init__(settings if training else settings.without("curriculum"), state, spec)
        servos = settings.randomise.servos
        varied = [field for name, field in SERVO_FIELDS.items() if getattr(servos, name)]
        varied += ["actuator_forcerange"] if settings.randomise.supply else []
        self._fields = engine.live_model_fields([*PHYSICS, *varied])
        ages = math.ceil(servos.delay[1] * settings.rate_hz) + 1 if servos.delay else 0
        self._sent = engine.ctrl.new_zeros(num_envs, ages, engine.model.nu)  # goals, newest first
        self._fields |= {"mocap_pos": engine.mocap_pos, "mocap_quat": engine.mocap_quat}
        self._judge = Judge(num_envs, settings.rate_hz, device)
        flags = torch.zeros(3, num_envs, dtype=torch.bool, device=device)
        state.steps = torch.zeros_like(self._judge.held)
        self.progress = Progress(flags[0], flags[1], flags[2], state.steps, state.zeros())
        self._limits = stage.tensor([arm.LOW, arm.HIGH]).to(engine.ctrl.dtype)
        self._all = torch.arange(num_envs, device=device)
        self._rows: dict[str, Tensor] = {}
        self._incident = torch.zeros(1, engine.model.nq, device=device)  # qpos before a NaN
        self._readings: dict[str, Tensor] = {}  # of command and sensor terms, for `observe`
        self._sums: dict[str, Tensor] = {}  # for `statistics`
        self._spares: Spares | None = None

    @override
    def begin(self, layouts: Sequence[int], skills: Sequence[str] | None = None) -> None:
        self._follow_curriculum()
        chosen = cast("Sequence[Skill] | None", skills)
        self._begin(self._all >= 0, lambda _: self._start(self._all, layouts, chosen))
        self._sense()

    @override
    def observe(self, worlds: Tensor) -> Tensors:
        return overlaid(self._channels(worlds), {k: v[worlds] for k, v in self._readings.items()})

    @override
    def play(self, targets: Tensor) -> None:
        state, terms, progress = self.state, self.terms, self.progress
        for target in targets.unbind(dim=1):
            terms.judge(*self._control(target))
            earned = terms.rewards() * self.reward_weights
            progress.reward.add_(earned.sum(dim=1))
            progress.success.logical_or_(state.succeeded)
            counted = progress.running.float()
            progress.running.logical_and_(~(state.failed | state.succeeded | state.truncated))
            self._disturb(None)
            self._sense()
            totals = {f"task/{name}": counted @ value for name, value in terms.metrics.items()}
            totals |= {"steps": counted.sum(), "rewards": earned.sum(dim=0)}
            self._sums |= {name: total + self._sums.get(name, 0) for name, total in totals.items()}
            terms.metrics = {k: v for k, v in terms.metrics.items() if k.startswith("curriculum/")}
        self._note_incident()

    @override
    def check(self) -> None:
        super().check()
        self.engine.check()

    @override
    def statistics(self) -> dict[str, float]:
        self.check()
        sums: dict[str, Any] = {name: total.tolist() for name, total in self._sums.items()}
        self._sums = {}
        steps, rewards = max(sums.pop("steps", 0), 1), sums.pop("rewards", ())
        sums |= zip((f"reward/{name}" for name in self.reward_names), rewards, strict=False)
        return {name: total / steps for name, total in sums.items()}

    @override
    def _advance(self, commands: Tensors) -> Advanced:
        advanced = Advanced(*self._control(commands[arm.JOINT_TARGET.name]))
        self._note_incident()
        return advanced

    @override
    def _restart(self, worlds: Tensor) -> None:
        if self.device != HOST:
            self._start_from_spares(worlds)
        elif len(ended := worlds.nonzero()[:, 0]):
            self._start(ended, self._new_layouts(len(ended)), None)

    @override
    def _disturb(self, starting: Tensor | None) -> None:
        super()._disturb(starting)
        if self.terms.tables["events"]:
            qpos = self.engine.qpos.float()
            self._rows["qpos"] = where(self.progress.running, qpos, self._rows["qpos"])

    @override
    def _observe(self) -> Tensors:
        return self._channels(self._all)

    @override
    def _without_nan(self, final: Tensors, seen: Tensors, invalid: Tensor) -> Tensors:
        return final  # `rows` keeps a world's last finite pose

    @override
    def reset(self) -> Tensors:
        self.begin(self._new_layouts(self.num_envs))
        return self.observe(self._all)

    def _channels(self, worlds: Tensor) -> Tensors:
        rows = {name: value[worlds] for name, value in self._rows.items()}
        left = 1 - self.progress.steps[worlds, None] / self.stage.settings.episode_steps
        return self.stage.channels(rows, time_left=left)

    def _sense(self) -> None:
        if self.terms.tables["commands"] or self.terms.tables["sensors"]:
            self._readings = self.terms.sense(self._observe())

    def _follow_curriculum(self) -> None:
        """Trials end at different times, so their curriculum runs once, after all have ended."""
        state, progress = self.state, self.progress
        if not (steps := int(progress.steps.sum())):
            return
        state.env_steps += steps * self._shards
        state.succeeded, state.invalid = progress.success.clone(), progress.invalid.clone()
        others = ~(progress.running | progress.success | progress.invalid)
        state.truncated = others & (progress.steps >= self.stage.settings.episode_steps)
        state.failed = others & ~state.truncated
        self.terms.follow_curriculum()

    def _control(self, target: Tensor) -> tuple[Tensor, Tensor]:
        """One period. Returns the worlds that terms must ignore, and those that are out of time."""
        engine, progress, rows = self.engine, self.progress, self._rows
        stride, running = arm.SPEED_LIMIT / self.spec.rate_hz, progress.running
        target = target.to(engine.ctrl.dtype).clamp(*self._limits)
        moved = engine.ctrl + (target - engine.ctrl).clamp(-stride, stride)
        engine.ctrl.copy_(torch.where(running[:, None], moved, engine.ctrl))
        self._simulate(running)
        broken = running & ~torch.cat([engine.qpos, engine.ctrl], dim=1).isfinite().all(dim=1)
        progress.invalid.logical_or_(broken)
        running &= ~broken
        rows["qpos"] = torch.where(running[:, None], engine.qpos.float(), rows["qpos"])
        self.state.carried_out = self._judge.step(
            *(rows[name] for name in ("qpos", "mocap_pos", "mocap_quat", "skill", "named"))
        )
        self.state.refresh()
        progress.steps.add_(running)
        return ~running, progress.steps >= self.stage.settings.episode_steps

    def _note_incident(self) -> None:
        invalid = self.progress.invalid
        first = self._rows["qpos"].index_select(0, invalid.int().argmax(dim=0, keepdim=True))
        self._incident = torch.where(invalid.any(), first, self._incident)

    def _simulate(self, running: Tensor) -> None:
        """One period, after which `ctrl` is the latest goal, whatever the servos have got."""
        engine, steps, rate = self.engine, physics_steps(self.spec.rate_hz), self.spec.rate_hz
        if not (ages := self._sent.shape[1]):
            engine.step(steps, running)
            return
        newest = torch.cat([engine.ctrl[:, None], self._sent[:, :-1]], dim=1)
        self._sent.copy_(torch.where(running[:, None, None], newest, self._sent))
        due = (self._rows["delay"][:, None] * rate - torch.arange(ages, device=self.device)) * steps
        for step in range(1, steps + 1):
            shares = functional.pad((step - due).clamp(0, 1), (1, 0)).diff()
            engine.ctrl.copy_((shares[..., None] * self._sent).sum(dim=1))
            engine.step(1, running)
        engine.ctrl.copy_(self._sent[:, 0])

    @property
    def rows(self) -> Tensors:
        """Each world's layout as `Stage.rows` gives it, with the latest `qpos`."""
        return self._rows

    def true_channels(self) -> Tensors:
        """Return the channels of `rows`, each computed when it is first read."""
        return self.stage.channels(dict(self._rows))

    @property
    def goal(self) -> Tensor:
        """The targets that the servos have now."""
        return self.engine.ctrl.float()

    @override
    def scenes(self, count: int, seed: int) -> Tensors:
        return stills.scenes(self.stage, count, seed)

    @override
    def demonstrations(self, count: int, seed: int) -> list[Demonstration]:
        env = ArmEnv(self.stage, self._back_end, max(count, 1), seed, training=False)
        skills = [self.skills[index % len(self.skills)] for index in range(env.num_envs)]
        found: dict[int, Demonstration] = {}
        for _ in range(ATTEMPTS):
            if len(found) >= count:
                return [found[index] for index in range(count)]
            env.begin(env._new_layouts(count), skills)
            env.progress.running[list(found)] = False
            found |= env._demonstrate()
        raise CheckError(
            f"The demonstrator failed {ATTEMPTS} times in a row. Give it a longer "
            "task.episode_seconds, or less in task.randomise."
        )

    @override
    def controls(self, world: int) -> list[Hook]:
        return hooks(self, self.stage, self.state, world)

    @override
    def _save(self) -> StateTree:
        saved = {name: value.clone() for name, value in self._own_state().items()}
        return saved | {"rows": dict(self._rows), "random": self._random.get_state()}

    @override
    def _load(self, saved: StateTree) -> None:
        for name, value in self._own_state().items():
            value.copy_(saved[name])
        self._rows = {name: row.to(self.device, copy=True) for name, row in saved["rows"].items()}
        self._random.set_state(saved["random"])
        self._spares = None

    @override
    def scene(self, world: int = 0) -> Scene:
        return table_scene(self.stage.model, self._rows["geom_rgba"][world].cpu().numpy())

    @override
    def snapshot(self) -> Tensors:
        return {name: self._rows[name] for name in POSED}

    @override
    def last_invalid_world(self) -> dict[str, Any]:
        return {"qpos": self._incident[0].tolist()} if self._incident.any() else {}

    def _own_state(self) -> dict[str, Tensor]:
        engine = {n: getattr(self.engine, n) for n in ("qpos", "qvel", "qacc_warmstart", "ctrl")}
        judge = {"held": self._judge.held, "raised": self._judge.raised}
        sent = {"sent": self._sent} if self._sent.numel() else {}
        return engine | judge | sent | self._fields | vars(self.progress)

    def _new_layouts(self, count: int) -> list[int]:
        return torch.randint(2**62, (count,), generator=self._random).tolist()

    def _start(
        self, worlds: Tensor, layouts: Sequence[int], skills: Sequence[Skill] | None
    ) -> None:
        keys = [(layout, skills[i] if skills else None) for i, layout in enumerate(layouts)]
        drawn = {key: self.stage.layouts.draw(*key) for key in set(keys)}
        rows, engine = self.stage.rows([drawn[key] for key in keys]), self.engine
        if len(worlds) == self.num_envs:
            self._rows = rows
        else:
            self._rows = {k: v.index_copy(0, worlds, rows[k]) for k, v in self._rows.items()}
        for name, field in {"qpos": engine.qpos, **self._fields}.items():
            field[worlds] = rows[name].to(field.dtype)
        engine.ctrl[worlds] = engine.qpos[worlds, :6]
        self._sent[worlds] = engine.ctrl[worlds, None]
        self._clear(worlds)

    def _start_from_spares(self, worlds: Tensor) -> None:
        """As `_start`, for a mask, which the host need not read."""
        engine, steps = self.engine, self.stage.settings.episode_steps
        self._spares = self._spares or Spares(self._new_rows, self.num_envs, steps)
        rows = self._spares.take(worlds)
        self._rows = {name: where(worlds, rows[name], old) for name, old in self._rows.items()}
        for name, field in {"qpos": engine.qpos, **self._fields}.items():
            field.copy_(where(worlds, rows[name].to(field.dtype), field))
        engine.ctrl.copy_(where(worlds, engine.qpos[:, :6], engine.ctrl))
        self._sent.copy_(where(worlds, engine.ctrl[:, None], self._sent))
        self._clear(worlds)

    def _new_rows(self, count: int) -> dict[str, Tensor]:
        return self.stage.rows([self.stage.layouts.draw(x, None) for x in self._new_layouts(count)])

    def _clear(self, worlds: Tensor) -> None:
        """`worlds` are indices, or a mask."""
        self.engine.qvel[worlds] = self.engine.qacc_warmstart[worlds] = 0
        self._judge.forget(worlds)
        for value in vars(self.progress).values():
            value[worlds] = 0
        self.progress.running[worlds] = True

    def _demonstrate(self) -> dict[int, Demonstration]:
        poses, goals = [], []
        while self.progress.running.any():
            poses.append(self._rows["qpos"])
            self.play(Demonstrator().act(self.observe(self._all))[arm.JOINT_TARGET.name][:, None])
            goals.append(self.goal.clone())
        found = {}
        for world in self.progress.success.nonzero()[:, 0].tolist():
            steps = int(self.progress.steps[world])
            rows = {k: v[world].expand(steps, *v.shape[1:]) for k, v in self._rows.items()}
            rows["qpos"] = torch.stack([pose[world] for pose in poses[:steps]])
            seen = self.stage.channels(rows)
            found[world] = Demonstration(
                arm.text_of(rows[arm.INSTRUCTION_TEXT.name][0].cpu().numpy()),
                seen[arm.JOINT_POSITION.name].cpu().numpy(),
                torch.stack([goal[world] for goal in goals[:steps]]).cpu().numpy(),
                {k: seen[k].cpu().numpy() for k in seen if k.startswith(arm.IMAGE_PREFIX)},
            )
        return found
