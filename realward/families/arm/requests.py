"""Notes in a new run's config the sentences that its arm will be trained to obey."""

from realward.artifacts import sources
from realward.experiment.settings import Experiment
from realward_hardware.errors import InputError
from realward_hardware.instructions import Repertoire
from realward_hardware.user_files import user_path

MAX_REQUESTS = 5000  # they go into a bundle's manifest


def noted(experiment: Experiment) -> Experiment:
    """Adds those of `dataset=`, `init=` and `task.sentence` to `task.requests`."""
    if experiment.task.kind != "arm":
        return experiment
    from realward_sim.arm.layouts import COLOURS
    from realward_sim.arm.model import SHAPES
    from realward_sim.arm.settings import Tabletop, filled

    task = experiment.task
    assert isinstance(task, Tabletop)
    requests = list(task.requests or ())
    if dataset := getattr(experiment.algo, "dataset", None):
        from realward_hardware.lerobot.contents import read_tasks
        from realward_hardware.lerobot.info import Info

        requests += read_tasks(Info.read(user_path(dataset))).values()
    if experiment.init:
        manifest = sources.find_policy(experiment.init, "init").manifest
        requests += Repertoire.of(manifest).requests or ()
    if task.sentence:
        requests += [filled(task.sentence, c, shape) for c in COLOURS for shape in SHAPES]
    if len(requests := list(dict.fromkeys(requests))) > MAX_REQUESTS:
        raise InputError(
            f"The policy would obey {len(requests)} sentences, over the limit of {MAX_REQUESTS}."
        )
    return experiment.model_copy(update={"task": task.model_copy(update={"requests": requests})})
