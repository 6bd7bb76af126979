"""The training loop: it feeds a learner until it is done, and keeps the run safe meanwhile."""

import contextlib
import errno
import functools
import json
import math
import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from realward.artifacts import checkpoints
from realward.artifacts.inputs import Inputs, require_same_actions
from realward.experiment.settings import Experiment, seed_for
from realward.teachers.pool import CLIP, TeacherPool, Unguided, models_for
from realward.training import device_bundles, distributed, initial_weights
from realward.training.training_log import TrainingLog
from realward.version import __version__
from realward_hardware.errors import CheckError, InputError
from realward_hardware.inference import ModelError
from realward_policies.data.context import TrainingContext
from realward_policies.data.interaction import Interaction
from realward_policies.kernels.arithmetic import Arithmetic
from realward_policies.ranks import ALONE, LostRankError, Ranks
from realward_sim.interfaces import Env, EnvSpec, StateTree, Task
from realward_sim.interfaces.saved_state import StateError, require_like

NAN_REPORT = "nan_world.json"
CURVE_POINTS = 2000  # the most that the learning curve keeps
Follower = Callable[[int, dict[str, float]], None]  # takes environment steps, and metrics


class Stopped(KeyboardInterrupt):
    """A signal ended the run. As an interrupt, it also ends a sweep."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number

    def __reduce__(self) -> tuple[type["Stopped"], tuple[str, int]]:
        """A sweep's launcher carries it between processes."""
        return Stopped, (str(self), self.exit_status - 128)


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, so that the loop can stop between two iterations."""
    received: list[int] = []
    handled = (signal.SIGINT, signal.SIGTERM)
    is_main = threading.current_thread() is threading.main_thread()
    # A handler that was set outside Python reads as None, and could not be put back.
    numbers = [n for n in handled if is_main and signal.getsignal(n) is not None]
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Training:
    """A run's task, policy and learner, built at once so that bad input shows before any writing.

    With several `ranks`, each makes the same calls, and only the first reads or `writes` files.
    A resumed run is given the `inputs` that it has a record of, wherever they are now.
    """

    def __init__(
        self,
        experiment: Experiment,
        resuming: bool = False,
        ranks: Ranks = ALONE,
        inputs: Inputs | None = None,
        cuda_graph: bool = False,
    ) -> None:
        self.experiment, seed, inputs = experiment, experiment.seed, inputs or Inputs()
        experiment = inputs.applied(experiment)
        inputs.require(experiment.to_json())
        self.ranks, self.writes = ranks, ranks.index == 0
        worlds = distributed.worlds_for(experiment, ranks)
        self.device = distributed.device_for(experiment, ranks)
        self.arithmetic = Arithmetic(self.device, experiment.precision)
        own = f" of rank {ranks.index}" if ranks.index else ""
        models = models_for(experiment)
        self.task = experiment.make_task(self.device)
        if hasattr(self.task, "open_bundle"):
            self.task.open_bundle = functools.partial(device_bundles.controller_on, self.device)
        self.env: Env | None = None  # a learner that only reads stored data has none
        if experiment.algo.needs_simulator(experiment.model, experiment.init is not None):
            self.env = self.task.make_env(worlds, seed_for(f"worlds{own}", seed))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed_for("weights", seed))
            self.policy = experiment.make_policy(self.env.spec if self.env else self.task.spec)
            experiment.algo.check_policy(self.policy, experiment.model, experiment.head)
            if experiment.init is not None and not resuming and self.writes:
                initial_weights.load_into(
                    self.policy, experiment.init, experiment.model, experiment.features
                )
            self.context = (
                Interaction(self.env, self.policy, experiment.features, ranks)
                if self.env
                else TrainingContext(self.policy, self.device, ranks)
            )
            self.learner = experiment.algo.build(self.context, seed_for(f"learner{own}", seed))
        if cuda_graph and self.device != torch.device("cpu"):
            self._use_graphs()
        if ranks.count > 1:
            self._share_run()
            self._load_learner(distributed.of_first(ranks, self.learner.state_dict()), None)
        self.teachers = TeacherPool(models, getattr(self.learner, "guide", None))
        self.unchecked = inputs.unchecked(experiment, training=True)
        self.inputs = inputs.completed(experiment, training=True) if self.writes else inputs
        self.train_seconds = 0.0
        self.curve: list[list[float]] = []  # environment steps and mean episode return
        self._nan_level = 0.0
        self._saved_steps: int | None = None
        self._stored: tuple[StateTree, StateTree | None] | None = None  # config and inputs
        if experiment.features.symmetric and not self.policy.symmetric:
            _note("This robot or task has no mirror image, so features.symmetric has no effect.")
        if experiment.teacher.clip.model and CLIP not in models:
            _note("teacher.clip.model is not used without algo.clip_bonus.enabled=true.")
        if self.env and not self.env.has_final_observation:
            _note("This engine gives no last observation, so time limits use the one before it.")

    @property
    def env_steps(self) -> int:
        """The environment steps done so far, by all workers together."""
        return self.context.env_steps

    def state_dict(self) -> StateTree:
        """All that a checkpoint holds. Every worker must call it."""
        own = {} if self.writes else self.learner.own_state()
        others = distributed.of_each(self.ranks, own)[1:]
        return {
            **({"workers": others} if others else {}),
            "realward_version": __version__,
            "experiment": self.experiment.to_json(),
            "inputs": self.inputs.to_json(),
            "spec": self.policy.spec.to_json(),
            "learner": self.learner.state_dict(),
            "threads": torch.get_num_threads(),
            "train_seconds": self.train_seconds,
            "curve": self.curve,
            "nan_level": self._nan_level,
            "teachers": self.teachers.state_dict(),
        }

    def load_state_dict(self, state: StateTree) -> None:
        """Go on from a checkpoint. If its worlds cannot be restored, new episodes start."""
        shared, others = state["learner"], state.get("workers", [])
        self._require_same_policy(state)
        if self.ranks.count == 1 + len(others):
            own: StateTree = [{}, *others][self.ranks.index]
            restored = self._restore_worlds((own or shared)["interaction"]["env"])
            self._load_learner(shared, own if restored else None)
            if not restored:
                self._share_run()
        else:
            self._load_learner(shared, None)
            self._share_run()
            _note(
                f"The number of workers was {1 + len(others)}, and is now {self.ranks.count}. So "
                "the worlds are made anew, and the run will differ from an unbroken one."
            )
        self.train_seconds, self.curve = state["train_seconds"], state["curve"]
        self._nan_level = state["nan_level"]
        self._stored = state["experiment"], state.get("inputs")
        self.teachers.load_state_dict(state["teachers"])
        if self.env and not self.env.can_save_state:
            _note(
                "This engine cannot restore its worlds, so new episodes start from here, and the "
                "run will differ from an unbroken one."
            )
        if state["threads"] != torch.get_num_threads():
            _note(f"The run had threads={state['threads']}; with another count, rounding differs.")

    def _use_graphs(self) -> None:
        algo = self.experiment.algo
        if not algo.collects_rollouts:
            raise InputError(f"cuda_graph=true is for PPO, and not for algo={algo.kind}.")
        interaction = self.learner.interaction
        if obstacle := interaction.env.capture_obstacle():
            raise InputError(f"cuda_graph=true is not possible: {obstacle}.")
        interaction.uses_graphs = True
        _note("cuda_graph=true has never been run on a GPU. Compare with a run without it.")

    def _share_run(self) -> None:
        if self.env:
            self.env.share_run(self.ranks.count, self.env_steps)

    def _require_same_policy(self, state: StateTree) -> None:
        if "inputs" not in state:
            trained = EnvSpec.from_json(state["spec"])
            require_same_actions(trained, self.policy.spec, self.unchecked)
        try:
            require_like(state["learner"]["policy"], self.policy.state_dict(), "policy")
        except StateError as error:
            raise InputError(f"The checkpoint does not fit its config: {error}.") from None

    def _restore_worlds(self, saved: StateTree | None) -> bool:
        """False if they do not fit this simulator, which then keeps its new episodes."""
        try:
            if self.env and saved is not None:
                require_like(saved, self.env.state_dict())
                self.env.load_state_dict(saved)
        except StateError as error:
            _note(
                f"The saved worlds do not fit this simulator ({error}). All that was learned is "
                "kept, but new episodes start here, so the run will differ from an unbroken one."
            )
            return False
        return True

    def final_task(self, folder: Path) -> Task:
        """The task to score on. An input may have been edited meanwhile, but not its copy."""
        if not self.inputs.any_changed(self.experiment):
            return self.task
        copies = Inputs.find(self.inputs.to_json(), self.experiment, folder)
        kept = Inputs({key: found for key, found in copies.by_key.items() if found.record.kept})
        return kept.applied(self.inputs.applied(self.experiment)).make_task(self.device)

    def _load_learner(self, shared: StateTree, own: StateTree | None) -> None:
        """`own` is where this worker's state differs from the first's; None keeps its worlds."""
        if own is None:
            own = self.learner.own_state()
            own["interaction"] = shared["interaction"] | {"env": None}
        self.learner.load_state_dict(shared | own)

    def run(self, folder: Path, signals: list[int], follower: Follower | None = None) -> None:
        """Train until `steps` are done or `signals` gets one. Call it within `with teachers`."""
        try:
            self._loop(folder, signals, follower)
        except LostRankError as error:
            advice = "The same command goes on from the last checkpoint."
            raise CheckError(f"{error} {advice}") from None
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            cause = "The disk is full" if full else f"Writing failed ({error.strerror})"
            raise CheckError(f"{cause}, so training stopped. {_how_to_resume(folder)}") from None

    def _loop(self, folder: Path, signals: list[int], follower: Follower | None) -> None:
        total, every = self.experiment.steps, self.experiment.checkpoint_every
        if self.writes:
            self.inputs.keep_in(folder)
        if self._stored is not None:
            same = self._stored == (self.experiment.to_json(), self.inputs.to_json())
            there = self.writes and checkpoints.path_for(folder, self.env_steps).exists()
            if self.ranks.total(int(same and there)):
                self._saved_steps = self.env_steps
            self._save(folder)  # a kill then loses neither a new `steps` nor a new folder's start
        elif self.ranks.total(int(bool(self.inputs.by_key or self.experiment.init))):
            self._save(folder)  # the config alone would not say what those files held
        with contextlib.ExitStack() as stack:
            followers = [follower] if follower else []
            if self.writes:
                log = TrainingLog(folder, self.env_steps, total)
                followers.append(stack.enter_context(contextlib.closing(log)).record)
            began = time.perf_counter() - self.train_seconds
            while self.env_steps < total and not self._first_of(signals):
                steps_before, resets_before = self.env_steps, self.context.nan_resets
                metrics = self._iterate(folder)
                resets = self.context.nan_resets - resets_before
                if self.env and self.env.invalid_means_nan:
                    self._guard_worlds(self.env, folder, resets, self.env_steps - steps_before)
                self._guard_weights(folder, metrics)
                self._extend_curve(metrics)
                for record in followers:
                    record(self.env_steps, metrics | {"nan_resets": self.context.nan_resets})
                self.train_seconds = time.perf_counter() - began
                if self.env_steps // every > steps_before // every:
                    self._save(folder)
        self._save(folder)
        if number := self._first_of(signals):
            advice = f" {_how_to_resume(folder)}" if self.writes else ""
            raise Stopped(f"Stopped and saved.{advice}", number)

    def _first_of(self, signals: list[int]) -> int:
        """The signal that any worker has received, or 0, so that all stop at the same step."""
        return int(self.ranks.max(torch.tensor(signals[0] if signals else 0)))

    def _iterate(self, folder: Path) -> dict[str, float]:
        try:
            with self.arithmetic.in_use():
                metrics = self.learner.iterate(self.env_steps / self.experiment.steps)
            self.context.end_iteration()
            if self.env:
                self.env.check()
            self.teachers.require_answers(self.env_steps >= self.experiment.steps)
        except Unguided as error:
            self._save(folder)
            raise CheckError(f"Training stopped. {error} {_how_to_resume(folder)}") from None
        except ModelError as error:  # raised between two steps, so the state is whole
            self._save(folder)
            raise CheckError(
                f"Training stopped because a teacher's process could not be restarted. {error} "
                f"{_how_to_resume(folder)}"
            ) from None
        teachers = {name.replace("_", "/", 1): v for name, v in self.teachers.metrics().items()}
        return metrics | self.context.statistics() | teachers

    def _save(self, folder: Path) -> None:
        if self._saved_steps == self.env_steps:
            return
        state, self._saved_steps = self.state_dict(), self.env_steps
        if not self.writes:
            return
        checkpoints.save(checkpoints.path_for(folder, self.env_steps), state)
        for old in checkpoints.in_run(folder)[: -self.experiment.keep_checkpoints]:
            old.unlink()

    def _extend_curve(self, metrics: dict[str, float]) -> None:
        if "episode/return" in metrics:
            self.curve.append([self.env_steps, metrics["episode/return"]])
        if len(self.curve) > CURVE_POINTS:
            self.curve = self.curve[::2]

    def _guard_worlds(self, env: Env, folder: Path, resets: int, steps: int) -> None:
        """A leaky bucket: NaN resets fill it, and good steps drain it."""
        guard = self.experiment.nan_guard
        self._nan_level = max(0.0, self._nan_level + resets - guard.rate * steps)
        if resets:
            cases = distributed.of_each(self.ranks, env.last_invalid_world())
            if self.writes:
                details = json.dumps(next(filter(None, cases), {}), indent=2)
                (folder / NAN_REPORT).write_text(details, encoding="utf-8")
        if self._nan_level > guard.burst:
            raise CheckError(
                f"Training stopped because worlds keep going NaN: {self.context.nan_resets:,} "
                f"resets in {self.env_steps:,} steps, beyond nan_guard. Look for extreme task or "
                f"robot values; the last case is in {folder / NAN_REPORT}. {_how_to_resume(folder)}"
            )

    def _guard_weights(self, folder: Path, metrics: dict[str, float]) -> None:
        broken = [name for name, value in metrics.items() if not math.isfinite(value)]
        if not torch.stack([weight.isfinite().all() for weight in self.policy.parameters()]).all():
            broken.append("the policy's weights")
        if broken:
            raise CheckError(
                f"Training stopped because it diverged: NaN or infinity in {', '.join(broken)}. "
                f"Lower the learning rate or the rewards. {_how_to_resume(folder)}"
            )


def _how_to_resume(folder: Path) -> str:
    saved = checkpoints.in_run(folder)
    if not saved:
        return "No checkpoint has been written yet."
    words = shlex.quote(f"resume={folder}")
    return f"The checkpoint {saved[-1]} is kept. To go on: realward train {words}"


def _note(text: str) -> None:
    print(f"Note: {text}", file=sys.stderr)
