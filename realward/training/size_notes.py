"""Tells the user of a new run when its sizes are untuned, or unlikely to be what they meant."""

from collections.abc import Collection, Iterator

from realward.experiment.settings import Experiment

FEW_ITERATIONS = 50
FEW_WORLDS = 2000  # on one GPU


def size_notes(experiment: Experiment, typed: Collection[str], workers: int) -> Iterator[str]:
    """The notes for a run on this many `workers`. `typed` names the keys that the user typed."""
    worlds, steps = experiment.algo.num_envs, experiment.steps
    on_gpu, chose_worlds = experiment.device != "cpu", "algo.num_envs" in typed
    each = experiment.algo.steps_per_iteration()
    iterations = -(-steps // each) if each else None
    if on_gpu:
        length = f", which makes {iterations:,} iterations" if iterations else ""
        yield (
            f"This run has algo.num_envs={worlds} and steps={steps}{length}. The defaults for "
            "device=cuda are untuned: they have never been run on a GPU."
        )
    if on_gpu and chose_worlds and worlds < FEW_WORLDS * workers:
        yield (
            f"algo.num_envs={worlds} gives each GPU {worlds // workers:,} worlds. Without images "
            f"or a large model, a GPU is mostly idle with fewer than {FEW_WORLDS:,}."
        )
    unmeant = on_gpu or (chose_worlds and "steps" not in typed)
    if unmeant and iterations and iterations < FEW_ITERATIONS:
        yield (
            f"With algo.num_envs={worlds}, an iteration takes {each:,} steps, so steps={steps} "
            f"ends after iteration {iterations}. That is seldom enough to learn: raise steps, "
            "or lower algo.num_envs."
        )
