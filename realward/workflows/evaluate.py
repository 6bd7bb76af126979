"""`realward eval`: scores a policy in closed loop, by default on the task that it trained on."""

from collections.abc import Sequence

from pydantic import SerializeAsAny

from realward import composition, folders, results, sources
from realward.experiment import Episodes, Seed, Threads, seed_for, typed, use_machine
from realward_sim.interfaces import Component, Settings, SimSettings, TaskSettings


class EvalSettings(Settings):
    policy: str
    out: str | None
    seed: Seed
    episodes: Episodes | None
    device: str
    threads: Threads
    plugins: list[str]
    task: SerializeAsAny[TaskSettings]
    robot: SerializeAsAny[Component]
    sim: SerializeAsAny[SimSettings]


def run(overrides: Sequence[str]) -> None:
    source = sources.open_policy(overrides)
    settings = typed(EvalSettings, composition.compose("eval", overrides))
    device = use_machine(settings.device, settings.threads)
    task = settings.task.build(settings.robot, settings.sim, device)
    controller = source.controller(task.spec, device)
    episodes = settings.episodes or source.experiment.eval_episodes
    with folders.new_folder(settings.out, f"eval-{source.experiment.name}") as folder:
        evaluation = task.evaluate(controller, episodes, seed_for("evaluation", settings.seed))
        title = f"Evaluation of {source.name}"
        results.conclude(folder, "eval", title, evaluation, settings.model_dump(mode="json"))
