"""`realward list`: the options of each config group, and the pretrained bundles."""

from realward.experiment import composition
from realward.experiment.catalogue import options, pretrained
from realward.experiment.keys import EXPERIMENT_GROUPS, Keys
from realward_hardware.manifest import Manifest

GROUPS = ("experiment", *EXPERIMENT_GROUPS, "twin", "mission")


def parse(keys: Keys) -> None:
    """`list` has no keys, and so no settings."""


def run(settings: None) -> None:
    """Print the lists."""
    sections = {f"{group}=": options(group) for group in GROUPS}
    sections["policy="] = {
        name: _origin(Manifest.read(path)) for name, path in pretrained().items()
    }
    for heading, rows in sections.items():
        print(heading)
        for name, summary in rows.items():
            print(f"  {name:<22} {summary}")


def _origin(manifest: Manifest) -> str:
    config = manifest.provenance["config"]
    words = [f"experiment={config['name']}", f"seed={config['seed']}"]
    usual = composition.compose("train", Keys.of({"experiment": config["name"]}), only=["algo"])
    if (learner := config["algo"]["kind"]) != usual["algo"]["kind"]:
        words.append(f"algo={learner}")
    if config["threads"]:
        words.append(f"threads={config['threads']}")
    return f"Pretrained by: realward train {' '.join(words)}"
