"""The config options of Realward and its plugins, and the pretrained bundles."""

from importlib import resources
from pathlib import Path

from realward import registry
from realward_hardware.manifest import MANIFEST
from realward_hardware.user_files import decode


def options(group: str) -> dict[str, str]:
    """Each option's name, and the first sentence of its file's opening comment."""
    found: dict[str, str] = {}
    for folder in (Path(str(resources.files("realward.configs"))), *registry.config_folders()):
        for path in sorted((root := folder / group).rglob("*.yaml")):
            lines = decode(path.read_bytes()).splitlines()
            comments = (line[2:] for line in lines if line.startswith("# "))
            summary = next((line for line in comments if not line.startswith("@package")), "")
            name = path.stem if path.parent == root else f"{path.stem} ({path.parent.name})"
            found.setdefault(name, summary.split(". ")[0].removesuffix("."))
    return found


def pretrained() -> dict[str, Path]:
    """The folder of each pretrained bundle, by name."""
    root = Path(str(resources.files("realward.pretrained")))
    return {path.parent.name: path.parent for path in sorted(root.glob(f"*/{MANIFEST}"))}
