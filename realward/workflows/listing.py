"""`realward list`: the options of each config group, and the pretrained bundles."""

from collections.abc import Sequence

from realward.experiment.catalogue import options, pretrained
from realward_hardware.manifest import Manifest

GROUPS = (
    "experiment",
    "task",
    "robot",
    "sim",
    "algo",
    "model",
    "features",
    "teacher",
    "twin",
    "mission",
)


def run(overrides: Sequence[str]) -> None:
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
    words += [f"threads={config['threads']}"] if config["threads"] else []
    return f"Pretrained by: realward train {' '.join(words)}"
