import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from helpers import BRIEF, QUICK, ROOT, TINY_PPO, TINY_TD3, pretrained, realward, result_of
from realward.workflows import export
from realward_hardware.bundle import Bundle
from realward_policies.export import check
from realward_sim.interfaces.c_builder import find_compiler

needs_compiler = pytest.mark.skipif(find_compiler() is None, reason="needs a C compiler")
NO_MEMORY = [f"features.actor.{name}=null" for name in ("position_integral", "action_filter")]


@needs_compiler
@pytest.mark.parametrize(
    "words",
    [
        [*QUICK, *TINY_PPO, "model=gru"],
        ["experiment=quadrotor_l2f_td3", *QUICK, *TINY_TD3],
        ["experiment=quadrotor_l2f", *QUICK, *TINY_PPO, *NO_MEMORY, "model.activation=elu"],
        [
            "experiment=go2_rough",
            *BRIEF,
            *TINY_PPO,
            "task.terrain.tiles=[]",
            "model.activation=relu",
        ],
    ],
    ids=["gru", "td3", "stateless", "legged"],
)
def test_each_kind_of_policy_exports_to_the_contract(words, request):
    if whole := "model=gru" in words:
        request.getfixturevalue("whole_export_check")
    assert realward("train", *words, "steps=500", "out=run") == 0
    assert realward("export", "policy=run", "c=true", "out=bundle") == 0
    metrics = result_of("bundle")["metrics"]
    assert metrics["onnx_error"] < 1e-4
    assert 0 < metrics["c_error"] < 1e-4
    assert (metrics["check_steps"] == 1000) == whole

    manifest, model = (
        json.loads(Path("bundle/manifest.json").read_text()),
        onnx.load("bundle/policy.onnx"),
    )
    assert manifest["format_version"] == 1
    assert manifest["provenance"]["config"] == result_of("run")["config"]
    assert model.ir_version == 10
    assert max(opset.version for opset in model.opset_import) <= 20
    assert str(ROOT).encode() not in model.SerializeToString()
    feed = {c["name"]: np.zeros((7, *c["shape"]), c["dtype"]) for c in manifest["inputs"]}
    assert bool(manifest["state_size"]) == (NO_MEMORY[0] not in words)
    feed |= (
        {"state": np.zeros((7, manifest["state_size"]), "float32")}
        if manifest["state_size"]
        else {}
    )
    outputs = onnxruntime.InferenceSession("bundle/policy.onnx").run(None, feed)
    assert outputs[0].shape == (7, *manifest["outputs"][0]["shape"])

    assert realward("eval", "policy=bundle", "out=scored") == 0
    for name, value in result_of("scored")["metrics"].items():
        if name.endswith("_error"):
            assert value == pytest.approx(result_of("run")["metrics"][name], rel=0.02)


@needs_compiler
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (b"y[row] = sum;", b"y[row] = 1.001f * sum;"),
        (b"policy->state[i] = 0.0f;", b"if (isnan(policy->state[i])) policy->state[i] = 0.0f;"),
    ],
    ids=["arithmetic", "reset"],
)
def test_wrong_c_fails_the_export(right, wrong, monkeypatch, capsys):
    real = export.to_c
    monkeypatch.setattr(
        export, "to_c", lambda *a: {k: v.replace(right, wrong) for k, v in real(*a).items()}
    )
    assert realward("export", "policy=crazyflie", "out=bundle") == 1
    assert "The c export differs" in capsys.readouterr().err
    assert [path.name for path in Path("bundle").iterdir()] == ["result.json"]


def test_an_onnx_graph_of_other_weights_fails_the_export(trained_run, monkeypatch, capsys):
    other = (pretrained("crazyflie") / "policy.onnx").read_bytes()
    monkeypatch.setattr(export, "to_onnx", lambda policy: other)
    assert realward("export", f"policy={trained_run}", "c=false", "out=bundle") == 1
    assert "The onnx export differs" in capsys.readouterr().err
    assert not Path("bundle/manifest.json").exists()


def test_the_check_measures_a_small_error_at_one_late_step(trained_run, monkeypatch, capsys):
    """Torch and ONNX Runtime may agree to the last bit, so an error of 0 proves nothing alone."""
    real, calls = check.GraphRunner.step, itertools.count()

    def step(runner, inputs):
        results = real(runner, inputs)
        if next(calls) == 73:
            results["next_state"][0] += 6e-4  # the flag that an episode has begun, which is 1
        return results

    monkeypatch.setattr(check.GraphRunner, "step", step)
    assert realward("export", f"policy={trained_run}", "c=false", "out=bundle") == 1
    assert "differs from the trained policy by 0.0003 at step 73" in capsys.readouterr().err


def test_an_actor_that_reads_the_simulator_is_not_exported(refused):
    peek = "+features.actor.peek={term:channel,channel:rotor_speed}"
    assert realward("train", *QUICK, *TINY_PPO, peek, "steps=1", "out=run") == 0
    for verb in ("export", "rehearse"):
        assert "'rotor_speed', which a real crazyflie cannot supply" in refused(verb, "policy=run")


def test_unchecked_c_is_never_shipped(monkeypatch, refused):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "no C compiler" in refused("export", "policy=crazyflie", "c=true")
    assert realward("export", "policy=crazyflie", "out=bundle") == 0
    assert "no C compiler" in result_of("bundle")["notes"][0]
    assert set(Bundle.load("bundle").files) == {"policy.onnx", "test_vectors.npz"}
