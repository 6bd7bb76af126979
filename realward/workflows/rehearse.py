"""`realward rehearse`: runs a bundle through the robot runtime against a twin."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from pydantic import SerializeAsAny

from realward import catalogue, composition, folders, results, sources
from realward.experiment import Seed, seed_for, typed
from realward.missions import Mission
from realward.workflows import export
from realward_hardware.bundle import Bundle
from realward_hardware.errors import CheckError, InputError, suggest
from realward_sim.interfaces import Settings, Twin, TwinSettings

DEFAULT_TWIN = "mujoco"


class RehearseSettings(Settings):
    policy: str
    out: str | None
    seed: Seed
    plugins: list[str]
    twin: SerializeAsAny[TwinSettings]
    mission: SerializeAsAny[Mission]


def run(overrides: Sequence[str]) -> None:
    source = sources.open_policy(overrides)
    family = source.manifest.robot_family
    if family is None:
        raise InputError(f"{source.name} controls no robot, so it has no twin. Use realward eval.")
    # Twins of different families share names, such as mujoco, so each family has a folder.
    twin_name = composition.value_of("twin", overrides) or DEFAULT_TWIN
    if (twins := catalogue.options(f"twin/{family}")) and twin_name not in twins:
        raise InputError(f"A {family} robot has no twin {twin_name!r}. {suggest(twin_name, twins)}")
    words = [f"mission={family}", *overrides, f"twin={family}/{twin_name}"]
    settings = typed(RehearseSettings, composition.compose("rehearse", words))
    folders.choose_folder(settings.out, "")  # refuse before the slow part

    def make_twin(episode: int) -> Twin:
        seed = seed_for(f"twin {episode}", settings.seed)
        return settings.twin.build(source.experiment.robot, seed)

    bundle = _bundle_of(source, settings.seed)
    evaluation = settings.mission.run(bundle, make_twin, seed_for("mission", settings.seed))
    with folders.new_folder(settings.out, f"rehearse-{source.experiment.name}") as folder:
        verdict = "failed" if evaluation.failures else "passed"
        title = f"Rehearsal of {source.name}: {verdict}"
        print(title)
        results.conclude(folder, "rehearse", title, evaluation, settings.model_dump(mode="json"))


def _bundle_of(source: sources.Source, seed: int) -> Bundle:
    """Only an export is ever rehearsed, so a run is exported first."""
    if isinstance(source.content, Bundle):
        return source.content
    prepared = export.prepare(source, seed, c=False)
    if prepared.evaluation.failures:
        raise CheckError(prepared.evaluation.failures[0])
    with tempfile.TemporaryDirectory(prefix="realward-bundle-") as folder:
        prepared.write(Path(folder))
        return Bundle.load(folder)
