"""One simulated world under a policy, with what the user holds and pushes."""

import math
from collections import ChainMap, deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from typing_extensions import override

from realward import registry
from realward.artifacts.sources import Source
from realward.experiment.settings import seed_for, seed_global_generators
from realward.viewer.following import Follower
from realward.viewer.player import WINDOW_SECONDS, History, Player, image_channels
from realward.viewer.watch import Watch
from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.safety.supervisor import Mode
from realward_sim.interfaces import (
    Controller,
    Frame,
    Step,
    Task,
    Tensors,
    scene_of,
    scoring_env,
    snapshot_of,
)
from realward_sim.interfaces.controls import Control, Hook, Point, Push, Slider, Text, Trigger

MOST_DELAY_STEPS = 10


def drives(control: Control) -> bool:
    """Return whether a control commands the robot, rather than disturbing it."""
    return isinstance(control, Point | Text) or (isinstance(control, Slider) and control.drives)


class LiveWorld(Player):
    """Steps the world of the number `seed`. `controller_for` makes a controller of a policy.

    With a `follower`, each newer checkpoint takes over as soon as it has been read.
    """

    def __init__(
        self,
        task: Task,
        policy: Any,
        controller_for: Callable[[Any], Controller],
        seed: int,
        follower: Follower | None = None,
    ) -> None:
        self._task, self._controller_for, self._follower = task, controller_for, follower
        self.policy, self._controller = policy, controller_for(policy)
        self.open(seed)

    def open(self, seed: int) -> None:
        """Change to the world of this number, and let go of every control."""
        self.seed, drawn = seed, seed_for("evaluation", seed)
        seed_global_generators(drawn)
        if watched := getattr(self._task, "watched", None):
            self.env, self._actor = watched(self._controller, drawn)
        else:
            self.env, self._actor = scoring_env(self._task, 1, drawn), self._controller
        self._actions = {channel.name for channel in self.env.spec.actions}
        self.held: dict[Hook, Any] = {}
        self._before: dict[Hook, Any] = {}  # what each held value replaced
        self._notes: dict[str, str] = {}
        self._rows: deque[tuple[float, Array, Mode]] = deque(
            maxlen=math.ceil(WINDOW_SECONDS / self.period)
        )
        self.steps, self.episode, self._age, self._delay = 0, 0, 0, 0.0
        self.watch: Watch | None = None
        self.reset()
        delay = Slider("added_delay", 0.0, MOST_DELAY_STEPS * self.period, "s")
        self.hooks = [*self.env.controls(0), Hook(delay, self._set_delay, lambda: self._delay)]
        self.watch = self._new_watch()

    @property
    @override
    def period(self) -> float:
        return 1 / self.env.spec.rate_hz

    @override
    def reset(self) -> None:
        self.observation = self.env.reset()
        self._actor.start(1)
        self._begin_episode()

    @override
    def step(self) -> None:
        changed = self._write_held()
        observation = ChainMap(changed, self.observation) if changed else self.observation
        commands = dict(self._actor.act(observation))
        commands |= {name: changed[name] for name in self._actions & changed.keys()}
        if self.watch:
            self.watch.step(observation, commands)
        mode = self.watch.supervisor.mode if self.watch else Mode.PASSIVE
        step = self.env.step(self._delayed(commands))
        self.env.check()
        self.observation, self.steps, self._age = step.observation, self.steps + 1, self._age + 1
        earned = (step.reward_terms[0] * self.env.reward_weights).cpu().numpy()
        self._rows.append((self.steps * self.period, earned, mode))
        if (ended := step.terminated | step.truncated | step.invalid)[0]:
            self._notes["Last episode"] = f"{_ending(step)} after {self._age * self.period:.1f} s"
            self._actor.forget(ended)
            self._begin_episode()

    def change(self, hook: Hook, value: Any) -> None:
        """Apply a push or a trigger, or hold another control at `value` from now on.

        Taking one control that drives takes them all, each at its present value.
        """
        control, before = hook.control, hook.read and hook.read()
        try:
            hook.write(value)
        except InputError as error:
            self._notes["Refused"] = str(error)
            return
        self._notes.pop("Refused", None)
        if isinstance(control, Push | Trigger):
            return
        if drives(control):
            others = (h for h in self.hooks if drives(h.control) and h not in self.held)
            self.held |= {other: other.read() for other in others if other.read}
        self._before.setdefault(hook, before)
        self.held[hook] = value
        if isinstance(control, Text):  # drop what the policy had planned for the last sentence
            self._actor.start(1)

    def release(self, commanding: bool) -> None:
        """Let go of the controls that drive, or else put the others back as they were."""
        for hook in [hook for hook in self.held if drives(hook.control) == commanding]:
            del self.held[hook]
            if (before := self._before.pop(hook, None)) is not None and not commanding:
                hook.write(before)

    @override
    def poll(self) -> None:
        if not (self._follower and (newer := self._follower.newer())):
            return
        try:
            controller = self._controller_for(newer)
        except InputError as error:  # the folder now holds another run
            self._follower.problem = str(error)
            return
        self.policy, is_actor = newer, self._actor is self._controller
        self._controller = controller
        if is_actor:
            self._actor = controller
            controller.start(1)
        else:  # the environment holds it
            self.open(self.seed)

    @override
    def frame(self) -> Frame | None:
        return self.scene.pose(snapshot_of(self.env)) if self.scene else None

    @override
    def images(self) -> dict[str, Array]:
        names = image_channels(self.env.spec.observations)
        return {name: self.observation[name][0].cpu().numpy() for name in names}

    @override
    def plots(self) -> dict[str, History]:
        if not self._rows:
            return {}
        times, earned, modes = (np.array(column) for column in zip(*self._rows, strict=True))
        used = self.env.reward_weights.tolist()
        terms = {name: earned[:, i] for i, name in enumerate(self.env.reward_names) if used[i]}
        plots = {"Supervisor": History(times, {mode.value: modes == mode for mode in Mode})}
        rewards = {"Reward terms": History(times, terms)} if terms else {}
        return (plots if self.watch else {}) | rewards

    @override
    def status(self) -> dict[str, str]:
        lines = {"Simulated": f"{self.steps * self.period:.2f} s"}
        lines["Episode"] = f"{self.episode}, at {self._age * self.period:.2f} s"
        if self._follower:
            lines["Checkpoint"] = f"{self.policy.manifest.provenance['env_steps']:,} steps"
            if self._follower.problem:
                lines["Passed over"] = self._follower.problem
        if self.watch:
            lines |= {"Supervisor": self.watch.summary, **self.watch.remarks()}
        return lines | self._notes

    def _begin_episode(self) -> None:
        self.cuts, self.episode, self._age = self.cuts + 1, self.episode + 1, 0
        self._sent: deque[Tensors] = deque(maxlen=MOST_DELAY_STEPS + 2)  # newest first
        try:
            self.scene = scene_of(self.env)
        except InputError as error:
            self.scene, self._notes["Scene"] = None, str(error)
        if self.watch:
            self.watch.restart()

    def _new_watch(self) -> Watch | None:
        if not (robot := self.env.spec.robot):
            return None
        kind = registry.resolve(registry.family(robot.family).watch or Watch)
        manifest = self.policy.manifest if isinstance(self.policy, Source) else None
        try:
            return kind(self.env, robot, manifest if manifest and manifest.robot else None)
        except InputError as error:
            self._notes["Supervisor"] = f"none. {error}"
            return None

    def _write_held(self) -> dict[str, torch.Tensor]:
        changed: dict[str, torch.Tensor] = {}
        for hook, value in list(self.held.items()):
            try:
                changed |= hook.write(value) or {}
            except InputError as error:  # it does not suit this episode
                self._notes["Refused"] = str(error)
                del self.held[hook]
        return changed

    def _set_delay(self, seconds: float) -> None:
        self._delay = seconds

    def _delayed(self, commands: Tensors) -> Tensors:
        """The commands of `_delay` seconds ago, blended between two steps."""
        self._sent.appendleft({name: value.clone() for name, value in commands.items()})
        whole, share = divmod(min(self._delay / self.period, len(self._sent) - 1), 1)
        newer = self._sent[int(whole)]
        if not share:
            return newer
        older = self._sent[int(whole) + 1]
        return {
            k: v.lerp(older[k], share) if v.is_floating_point() else v for k, v in newer.items()
        }


def _ending(step: Step) -> str:
    prefix = "termination/"
    causes = [k.removeprefix(prefix) for k, v in step.metrics.items() if prefix in k and v[0]]
    if step.invalid[0]:
        return "went NaN"
    if causes:
        return f"ended by {' and '.join(causes)}"
    return "ran out of time" if step.truncated[0] else "ended"
