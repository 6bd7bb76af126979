"""`init=`: starts a run from another policy's weights."""

import safetensors.torch
from safetensors import SafetensorError

from realward import sources
from realward_hardware.errors import InputError
from realward_policies.networks import ModelSettings
from realward_policies.policy import Policy

WEIGHTS = "weights.safetensors"
"""In the bundle of a policy that is meant to be fine-tuned."""


def load_into(policy: Policy, name: str, model: ModelSettings | None = None) -> None:
    source = sources.find_policy(name, "init")
    content = source.content
    for key in model.fixed_by_weights if model else ():
        if (trained := getattr(source.experiment.model, key, None)) not in (
            None,
            getattr(model, key),
        ):
            raise InputError(f"init={name} was trained with model.{key}={trained}. Keep it so.")
    if isinstance(content, Policy):
        weights = content.state_dict()
    elif WEIGHTS not in content.files:
        raise InputError(f"init={name} is a bundle with no weights to train on. Name its run.")
    else:
        try:
            weights = safetensors.torch.load(content.files[WEIGHTS])
        except SafetensorError as error:
            raise InputError(f"init={name}: {WEIGHTS} cannot be read ({error}).") from None
    ours, theirs = (
        {k: tuple(v.shape) for k, v in w.items()} for w in (policy.state_dict(), weights)
    )
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            raise InputError(
                f"init={name} does not fit this model and these features: its {key} is "
                f"{theirs.get(key, 'missing')}, and here it is {ours.get(key, 'missing')}."
            )
    policy.load_state_dict(weights)
