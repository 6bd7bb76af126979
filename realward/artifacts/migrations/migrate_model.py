"""Version 2 split networks into encoders and heads, and gave every learner torch's optimisers."""

import math
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from realward.artifacts.migrations import StoredConfig
from realward_sim.interfaces import StateTree


def config_to_v2(config: StoredConfig) -> None:
    """Let the learner choose the head, and turn symmetry off where it used to be ignored."""
    config.fill({"head.kind": "auto"})
    if "algo.initial_temperature" in config or config.get("algo.distribution") == "beta":
        config.set("features.symmetric", False)


def weights_to_v2(weights: dict[str, Tensor], config: StoredConfig) -> None:
    """Move the hidden layers into the encoder, and what only a head reads into the head."""
    _rename_network(weights, "network.", config)
    _rename(weights, r"tokens\.", "network.head.")


def checkpoint_to_v2(state: StateTree, config: StoredConfig) -> None:
    """Lay out critics, optimisers, replay and each worker's features as learners now keep them."""
    learner = state["learner"]
    if config.get("model.kind") == "raster" and "replay" in learner:
        _name_replayed_images(learner, config)
    for worker in (learner, *state.get("workers", ())):
        interaction = worker["interaction"]
        features = interaction["actor_input"]
        interaction["hidden"] = worker.get("companion", {}).pop("hidden", features[:, :0])
        interaction["actor_input"] = _features(features, config)
    if "companion" in learner:
        _update_ppo(learner, config)
    for worker in state.get("workers", ()):
        worker.pop("companion", None)
    if "temperature" in learner:
        _update_soft_critics(learner)
    if "target_actor" in learner:
        _rename_network(learner["target_actor"], "", config)
    _rename(learner, "judges$", "critic_optimiser")
    _rename(learner, "grounding$", "grounding_optimiser")
    for name, part in learner.items():
        if name.endswith("_optimiser") and "means" in part:
            learner[name] = _torch_adam(part, config.get("algo.learning_rate"))


def _rename(tree: dict[str, Any], start: str, new: Any) -> None:
    renamed = {re.sub(f"^{start}", new, name): value for name, value in tree.items()}
    tree.clear()
    tree.update(renamed)


def _rename_network(weights: dict[str, Tensor], prefix: str, config: StoredConfig) -> None:
    if config.get("model.kind") == "raster":  # the image's encoder was the first of the layers
        _rename(weights, rf"{prefix}layers\.0\.", f"{prefix}encoder.")
        _rename(weights, rf"({prefix}layers\.)(\d+)", lambda m: f"{m[1]}{int(m[2]) - 1}")
    _rename(weights, rf"{prefix}layers\.", f"{prefix}encoder.layers.")
    _rename(weights, rf"{prefix}generator\.", f"{prefix}head.generator.")


def _image_of(config: StoredConfig) -> tuple[str, list[int]]:
    """The name and the shape of the image, which used to end the feature vector."""
    terms = [name for name, options in config.get("features.actor").items() if options is not None]
    return terms[-1], config.get("model.picture")


def _features(flat: Tensor, config: StoredConfig) -> dict[str, Tensor]:
    if config.get("model.kind") != "raster":
        return {"vector": flat}
    name, shape = _image_of(config)
    pixels = math.prod(shape)
    return {"vector": flat[:, :-pixels], name: flat[:, -pixels:].unflatten(1, shape)}


def _name_replayed_images(learner: StateTree, config: StoredConfig) -> None:
    replay, (name, shape) = learner["replay"], _image_of(config)
    if "actor_input" not in replay:  # TD3 kept them as floats, among its other columns
        actor, critic = (learner["interaction"][f"{k}_input"].shape[1] for k in ("actor", "critic"))
        pixels, width = math.prod(shape), replay["rows"].shape[1]
        sizes = [actor - pixels, pixels, width - actor - pixels - critic, pixels, critic]
        parts = replay["rows"].split(sizes, dim=1)
        replay["rows"] = torch.cat(parts[::2], dim=1)
        images = [(255 * part).round().clamp(0, 255).byte() for part in parts[1::2]]
        replay["actor_input"], replay["next_actor_input"] = images
    for column in ("actor_input", "next_actor_input"):
        replay[f"{column}/{name}"] = replay.pop(column).unflatten(1, shape)


def _update_ppo(learner: StateTree, config: StoredConfig) -> None:
    critic = learner["critic"] = learner.pop("companion")
    _rename(critic, r"critic\.", "layers.")
    _rename(critic, "critic_normaliser", "normaliser")
    log_std = critic.pop("log_std")
    if config.get("algo.distribution") != "beta":
        learner["policy"]["network.head.log_std"] = log_std
        return
    # Beta actions never used it. In the optimiser it lay just before the critic's weights.
    optimiser = learner["optimiser"]
    numbers = optimiser["param_groups"][0]["params"]
    unused = numbers.pop() - sum(name.startswith("layers.") for name in critic)
    optimiser["state"] = {
        n - 1 if n > unused else n: part for n, part in optimiser["state"].items() if n != unused
    }


def _update_soft_critics(learner: StateTree) -> None:
    """SAC's two critics were separate networks, and are now stacked, as TD3's are."""
    for name in ("critics", "target_critics"):
        depth = len(learner[name]) // 4
        names = [f"{kind}.{layer}" for kind in ("weights", "biases") for layer in range(depth)]
        learner[name] = dict(zip(names, _stacked(list(learner[name].values())), strict=True))
    for moments in ("means", "squares"):
        learner["critic_optimiser"][moments] = _stacked(learner["critic_optimiser"][moments])
    if "dynamics" in learner:  # its activations now lie between its layers
        _rename(learner["dynamics"], r"(\w+)\.layers\.(\d+)", lambda m: f"{m[1]}.{2 * int(m[2])}")


def _stacked(tensors: Sequence[Tensor]) -> list[Tensor]:
    """From each network's weight and bias by layer, to all stacked weights and then all biases."""
    half = len(tensors) // 2
    pairs = [torch.stack(pair) for pair in zip(tensors[:half], tensors[half:], strict=True)]
    return [w.mT.contiguous() for w in pairs[::2]] + [bias[:, None] for bias in pairs[1::2]]


def _torch_adam(old: StateTree, rate: float) -> StateTree:
    moments = list(zip(old["means"], old["squares"], strict=True))
    blank = torch.optim.Adam([torch.zeros(()) for _ in moments], rate, fused=True)
    state = {
        number: {"step": torch.tensor(float(old["steps"])), "exp_avg": mean, "exp_avg_sq": square}
        for number, (mean, square) in enumerate(moments)
    }
    return blank.state_dict() | {"state": state}
