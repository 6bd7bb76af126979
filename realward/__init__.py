"""Train a robot policy, export it, and rehearse the export. Importing this loads no engine."""

from realward.api import evaluate, export, load, make_env, rehearse, train
from realward.version import __version__

__all__ = ["__version__", "evaluate", "export", "load", "make_env", "rehearse", "train"]
