"""`realward import`: makes a bundle of a locomotion policy that was trained elsewhere."""

from dataclasses import dataclass

from realward.artifacts import folders
from realward.artifacts.input_contents import sha256_of
from realward.artifacts.results import Result
from realward.experiment import composition, idle_keys
from realward.experiment.keys import Keys
from realward.experiment.settings import Episodes, Seed, typed
from realward.importing import placement
from realward.importing.formats import ConfigReader, Hints
from realward.importing.network_file import open_network, read_metadata
from realward.workflows import export
from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path

_NEEDED = {
    "network": "an ONNX or TorchScript file",
    "config": "the policy's IO_descriptors.yaml, env.yaml, deploy.yaml, or other deploy config",
    "robot": placement.ROBOTS,
}


class ImportSettings(Hints):
    """The keys of `realward import`, besides those of the robot and the task."""

    network: str
    config: str
    out: str | None
    c: export.Choice
    episodes: Episodes
    seed: Seed


@dataclass(frozen=True)
class ImportJob:
    """An import. The robot's and task's keys are composed once the foreign config is read."""

    settings: ImportSettings
    placement_keys: Keys


def parse(keys: Keys) -> ImportJob:
    """Checks the keys of `import`, without reading the files that they name."""
    for key, what in _NEEDED.items():
        if not keys.text(key):
            raise InputError(f"{key}= is needed: {what}.")
    placement_keys = placement.placement_keys(keys)
    values = composition.compose("import", keys.without(*placement.KEYS))
    del values["robot"]
    return ImportJob(typed(ImportSettings, values), placement_keys)


def run(job: ImportJob) -> Result:
    """Translates the network and its config, scores the policy, and writes its bundle."""
    settings, keys = job.settings, job.placement_keys
    folders.choose_folder(settings.out, "")  # refuse before the slow part
    hints = Hints(**settings.model_dump(include=set(Hints.model_fields)))
    path, config = user_path(settings.network), user_path(settings.config)
    metadata = read_metadata(path)
    reader = ConfigReader(config, placement.chosen_robot(keys), hints, metadata, keys.text("robot"))
    placed = placement.place(reader.describe(), keys, metadata)
    unused = dict.fromkeys(
        keys.only("task.reward*", "task.gait*").names,
        "it shapes a reward, and the policy is already trained",
    )
    idle_keys.refuse_found(idle_keys.found("import", keys, placed.experiment) | unused)

    network = open_network(path, placed.description)
    origin = {
        "network_format": network.format,
        "config_format": reader.kind,
        "files": {file.name: sha256_of(file) for file in (path, *reader.files)},
    }
    source = placed.source(path.name, network.translated, {"imported": origin})
    source = export.scored(source, settings.episodes)
    made = export.prepare(source, settings.seed, settings.c, placed.policy(network.original))
    observation = placed.description.observation
    made.evaluation.notes[:0] = [
        f"Read {', '.join(file.name for file in reader.files)}.",
        f"The network takes {observation.size} values at {source.manifest.rate_hz:g} Hz: "
        f"{observation.itemised()}.",
        f"Its actions drive {', '.join(placed.description.joint_names)}.",
        *network.notes,
        *reader.notes,
        *placed.notes,
    ]
    command = settings.model_dump() | {"overrides": keys.words}
    return made.deliver("import", settings.out, f"bundle-{path.stem}", command)
