"""The keys that a user need not type, because others imply them."""

from realward import registry
from realward.experiment.keys import Keys
from realward.identification.fit_file import Fit

# The default experiment's features and robot would not suit these, so each chooses its own.
_EXPERIMENT_FOR = {"task=gym": "gym", "task=isaaclab": "isaaclab", "sim=isaaclab": "isaaclab"}


def with_implied(keys: Keys) -> Keys:
    """The keys of `train`, after the values of `fit=` and any experiment that they imply."""
    registry.load_plugins(keys.plugins)
    chosen = {f"{name}={keys.text(name)}" for name in keys.names}
    table = _EXPERIMENT_FOR | registry.merged("experiment_for")
    experiment = next((table[choice] for choice in table if choice in chosen), None)
    if path := keys.text("fit"):
        fit = Fit.read(path)
        keys = keys.with_defaults(fit.training)
        experiment = experiment or registry.family(fit.kind).experiment
    if experiment and not (keys.text("experiment") or keys.text("resume")):
        keys = keys.with_defaults({"experiment": experiment})
    return keys
