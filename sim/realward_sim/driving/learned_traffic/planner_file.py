"""Opens the traffic bundle that `task.traffic` names."""

import functools
from importlib import resources
from pathlib import Path

import torch

from realward_hardware.bundle import NETWORK, Bundle
from realward_hardware.errors import InputError, suggest
from realward_hardware.manifest import MANIFEST
from realward_hardware.runtime import checked_network
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Tensors
from realward_sim.interfaces.candidates import KIND

RULES = "rules"
PRETRAINED = "realward.pretrained"  # a package of data alone


class BundlePlanner:
    """A traffic bundle as a controller; it runs on the CPU, wherever the worlds are."""

    runs_on_host = True

    def __init__(self, bundle: Bundle) -> None:
        self._network, self._inputs = checked_network(bundle), bundle.manifest.inputs
        self.checksum, self.folder = bundle.manifest.checksums[NETWORK], bundle.folder

    def start(self, num_envs: int) -> None:
        """Do nothing, since a planner has no memory."""

    def forget(self, worlds: torch.Tensor) -> None:
        """Do nothing, since a planner has no memory."""

    def act(self, observation: Tensors) -> Tensors:
        """Return each vehicle's candidate trajectories and their scores."""
        batch = {c.name: observation[c.name].cpu().contiguous().numpy() for c in self._inputs}
        device = observation["speed"].device
        return {name: torch.from_numpy(v).to(device) for name, v in self._network(batch).items()}


def open_planner(name: str) -> BundlePlanner | None:
    """Open a traffic bundle by folder or pretrained name; `rules` gives None."""
    path, shipped = user_path(name), Path(str(resources.files(PRETRAINED)))
    names = [file.parent.name for file in shipped.glob(f"{KIND}_*/{MANIFEST}")]
    if not (path / MANIFEST).is_file():
        if name == RULES:
            return None
        if Path(name).name == name and (shipped / name / MANIFEST).is_file():
            path = shipped / name
        elif path.is_dir():
            raise InputError(f"task.traffic={name} is no bundle. For a run, use realward export.")
        else:
            advice = suggest(name, [RULES, *names])
            raise InputError(f"task.traffic={name} is no folder, and no pretrained name. {advice}")
    return _opened(path.resolve(), (path / MANIFEST).stat().st_mtime_ns)


@functools.lru_cache(maxsize=4)
def _opened(path: Path, _modified: int) -> BundlePlanner:
    bundle = Bundle.load(path)
    if bundle.manifest.kind != KIND:
        raise InputError(
            f"task.traffic needs a traffic bundle, but {path} is a {bundle.manifest.kind}. "
            "Train one with experiment=rift."
        )
    return BundlePlanner(bundle)
