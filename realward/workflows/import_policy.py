"""`realward import`: makes a bundle of a locomotion policy that was trained elsewhere."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from realward.artifacts import folders
from realward.experiment import composition, idle_keys
from realward.experiment.settings import Episodes, Seed, typed
from realward.importing import placement
from realward.importing.formats import ConfigReader, Hints
from realward.importing.network_file import open_network, read_metadata
from realward.workflows import export
from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path

_REWARD = ("task.reward", "task.gait")
_NEEDED = {
    "network": "an ONNX or TorchScript file",
    "config": "the policy's IO_descriptors.yaml, env.yaml, deploy.yaml, or other deploy config",
    "robot": "go2, g1, or quadruped with robot.model=FILE",
}


class ImportSettings(Hints):
    network: str
    config: str
    out: str | None
    c: bool | Literal["auto"]
    episodes: Episodes
    seed: Seed


def run(overrides: Sequence[str]) -> None:
    for key, what in _NEEDED.items():
        if not composition.value_of(key, overrides):
            raise InputError(f"{key}= is needed: {what}.")
    words = placement.placement_words(overrides)
    values = composition.compose("import", [word for word in overrides if word not in words])
    del values["robot"]
    settings = typed(ImportSettings, values)
    folders.choose_folder(settings.out, "")  # refuse before the slow part
    hints = Hints(**settings.model_dump(include=set(Hints.model_fields)))
    path, config = user_path(settings.network), user_path(settings.config)
    metadata = read_metadata(path)
    product = composition.value_of("robot", words)
    reader = ConfigReader(config, placement.chosen_robot(words), hints, metadata, product)
    placed = placement.place(reader.describe(), words, metadata)
    unused = dict.fromkeys(
        (key for word in words if (key := word.partition("=")[0].lstrip("+~")).startswith(_REWARD)),
        "it shapes a reward, and the policy is already trained",
    )
    idle_keys.refuse_found(idle_keys.found("import", words, placed.experiment) | unused)

    network = open_network(path, placed.description)
    origin = {
        "network_format": network.format,
        "config_format": reader.kind,
        "files": {file.name: _sha256(file) for file in (path, *reader.files)},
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
    with folders.new_folder(settings.out, f"bundle-{path.stem}") as folder:
        made.deliver(folder)
        export.conclude(folder, "import", made, settings.model_dump() | {"overrides": words})


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
