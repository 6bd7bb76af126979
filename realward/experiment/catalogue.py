"""What ships with Realward: config options and pretrained bundles."""

from importlib import resources
from pathlib import Path

from realward_hardware.manifest import MANIFEST


def options(group: str) -> dict[str, str]:
    """Each option's name, and the first sentence of its file's opening comment."""
    root = Path(str(resources.files("realward.configs"))) / group
    found = {}
    for path in sorted(root.rglob("*.yaml")):
        comments = [line[2:] for line in path.read_text("utf-8").splitlines() if line[:2] == "# "]
        summary = next(line for line in comments if not line.startswith("@package"))
        name = path.stem if path.parent == root else f"{path.stem} ({path.parent.name})"
        found[name] = summary.split(". ")[0].removesuffix(".")
    return found


def pretrained() -> dict[str, Path]:
    root = Path(str(resources.files("realward.pretrained")))
    return {path.parent.name: path.parent for path in sorted(root.glob(f"*/{MANIFEST}"))}
