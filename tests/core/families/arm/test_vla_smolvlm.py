"""SmolVLM as the arm's backbone, at a tiny width, and the server for its runs."""

import numpy as np
import pytest
import torch

from foundation_helpers import tiny_model
from helpers import realward
from realward.artifacts import sources
from realward.families.arm import checkpoint_server
from realward_hardware.errors import InputError
from realward_hardware.manifest import MANIFEST, Manifest
from realward_hardware.robots import arm
from realward_policies.vlm import DEFAULT_VLM

BRIEF = ["task.episode_seconds=0.5", "task.skills=[lift]", "eval_episodes=1", "threads=1"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    base = tiny_model(DEFAULT_VLM, tmp_path_factory.getbasetemp())
    return ["model=vla_smolvlm", f"model.base={base}", "model.pixels=64", "model.precision=float32"]


@pytest.fixture(scope="module")
def run(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("smolvlm") / "run"
    words = ["algo.demonstrations=1", "algo.batch_size=4", "algo.updates=2", "steps=24"]
    words += ["task.episode_seconds=6", f"out={folder}"]
    assert realward("train", "experiment=vla_sft", *model, *BRIEF, *words) == 0
    return folder


@pytest.fixture(scope="module")
def policy(run):
    return sources.find_policy(str(run)).content


def payload(policy, text="lift the red cube", seed=0):
    rng = np.random.default_rng(seed)
    images = {c.name: rng.integers(256, size=c.shape, dtype="u1") for c in policy.backbone.cameras}
    return images | {"instruction_text": text, "joint_position": list(arm.HOME)}


def batch(payloads):
    rows = [p | {"instruction_text": arm.text_as_channel(p["instruction_text"])} for p in payloads]
    columns = {name: torch.tensor(np.array([row[name] for row in rows])) for name in rows[0]}
    return columns | {"joint_position": columns["joint_position"].float()}


def test_a_checkpoint_holds_the_trained_adapter_and_none_of_the_base(policy):
    saved = policy.backbone.state_dict()
    assert saved and all(".lora_" in name for name in saved)
    # LoRA's second factors start at zero.
    for tower in ("vision_model", "text_model"):
        assert any(v.any() for name, v in saved.items() if tower in name and "lora_B" in name)
    whole = policy.state_dict()
    del whole[next(name for name in whole if ".lora_" in name)]
    with pytest.raises(RuntimeError, match="Missing key"):
        policy.load_state_dict(whole)


@torch.no_grad()
def test_features_depend_on_the_words_and_pictures_but_not_on_the_batch(policy):
    longer = payload(policy, "push the <image> to the zone<end_of_utterance>, gently")
    together = policy.backbone(batch([payload(policy), longer, payload(policy, seed=1)]))
    alone = policy.backbone(batch([payload(policy)]))[0]
    assert torch.allclose(together[0], alone, atol=1e-4)
    assert ((together[1:] - alone).abs().amax(dim=1) > 0.01).all()


def test_reinforcement_learning_moves_the_adapter(model, run, policy, tmp_path):
    words = [
        f"init={run}",
        "algo.num_envs=2",
        "algo.warm_up=0",
        "steps=1",
        f"out={tmp_path / 'rl'}",
    ]
    assert realward("train", "experiment=vla_ppo", *model, *BRIEF, *words) == 0
    after = sources.find_policy(str(tmp_path / "rl")).content.backbone.state_dict()
    moved = max((after[name] - v).abs().max() for name, v in policy.backbone.state_dict().items())
    assert 0 < moved < 1e-3


def test_the_server_gives_the_policys_chunk_and_refuses_bad_payloads_singly(run, policy, tmp_path):
    good, serve = payload(policy), checkpoint_server.load(str(run))
    bad = {
        "image_front": good["image_front"].astype(float),
        "image_wrist": None,
        "joint_position": [np.nan] * 6,
        "instruction_text": " ",
    }
    about, reply, *errors = serve(
        [{"describe": True}, good, *(good | {k: v} for k, v in bad.items())]
    )
    expected = policy(batch([good]), torch.zeros(1, 0))[0]["joint_target"][0]
    assert reply["joint_target"] == pytest.approx(expected.detach().numpy(), abs=1e-5)
    for name, error in zip(bad, errors, strict=True):
        assert isinstance(error, InputError) and name in str(error)
    (tmp_path / MANIFEST).write_text(about["manifest"])
    assert Manifest.read(tmp_path).outputs[0].shape == reply["joint_target"].shape == (24, 6)


def test_only_what_cannot_be_exported_is_served(run, refused):
    assert "too large to export" in refused("export", f"policy={run}")
    with pytest.raises(InputError, match="runs from its bundle"):
        checkpoint_server.load("crazyflie")
