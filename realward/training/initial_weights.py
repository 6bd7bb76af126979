"""`init=`: starts a run from another policy's weights."""

import safetensors.torch
import torch
from safetensors import SafetensorError

from realward.artifacts import migrations, sources
from realward.artifacts.input_contents import marked
from realward_hardware.bundle import NETWORK, Bundle
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_policies.encoders import ModelSettings
from realward_policies.policy import FeatureSettings, Policy

WEIGHTS = "weights.safetensors"
"""In the bundle of a policy whose graph does not keep its weights by name."""


def load_into(
    policy: Policy,
    name: str,
    model: ModelSettings | None = None,
    features: FeatureSettings | None = None,
) -> None:
    """Give `policy` the weights of the policy `name`, which must have the same model."""
    own = {key: value for key, value, _ in marked(model)} if model else {}
    source = sources.find_policy(name, "init", moved=list(own.values()))
    content = source.content
    for key in model.fixed_by_weights if model else ():
        if f"model.{key}" in source.inputs.by_key and key in own and not source.inputs.unused:
            continue  # the same content, wherever it is now
        trained = getattr(source.experiment.model, key, None)
        if trained not in (None, getattr(model, key)):
            raise InputError(f"init={name} was trained with model.{key}={trained}. Keep it so.")
    if isinstance(content, Policy):
        weights = content.state_dict()
    elif WEIGHTS not in content.files:
        weights = policy.with_own_exploration(_from_graph(content, source.manifest, policy))
        if not weights.keys() >= policy.state_dict().keys():
            raise InputError(
                f"init={name} is a bundle with no weights for this model. Name its run, or train "
                "with the model and features that it has."
            )
    else:
        try:
            stored = safetensors.torch.load(content.files[WEIGHTS])
        except SafetensorError as error:
            raise InputError(f"init={name}: {WEIGHTS} cannot be read ({error}).") from None
        weights = migrations.of_weights(stored, source.manifest)
    weights = policy.with_own_exploration(weights)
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
    before = source.experiment.features
    if features and (features.actor, features.action) != (before.actor, before.action):
        print(
            f"Note: init={name} had other features.actor or features.action, and may act otherwise."
        )


def _from_graph(bundle: Bundle, manifest: Manifest, policy: Policy) -> dict[str, torch.Tensor]:
    """The graph lacks only what acting does not need: how a normaliser came by its scale."""
    import onnx  # it takes most of a second, and other runs need none

    stored = {
        tensor.name.removeprefix("policy."): torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in onnx.load_from_string(bundle.files[NETWORK]).graph.initializer
    }
    wanted = policy.state_dict()
    weights = {
        name: values
        for name, values in migrations.of_weights(stored, manifest).items()
        if name in wanted or name.endswith((".weight", ".bias", ".weight_hh"))
    }
    if (scale := weights.get("network.normaliser.scale")) is not None:
        steps = bundle.manifest.provenance.get("env_steps", 0)
        weights["network.normaliser.variance"] = scale**-2
        weights["network.normaliser.count"] = torch.tensor(steps)
    return weights
