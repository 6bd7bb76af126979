"""`realward import`, from files to a bundle that walks."""

import zipfile

import numpy as np
import onnx
import pytest
import torch

import foreign_policies as foreign
from helpers import realward, result_of, shared
from realward.experiment.keys import Keys
from realward.importing import rl_sar
from realward.importing.config_file import read_yaml
from realward.importing.network_file import open_network
from realward.workflows import rehearse
from realward_hardware.bundle import Bundle
from realward_hardware.drivers.go2.driver import policy_target
from realward_hardware.errors import InputError
from realward_hardware.robots import go2
from realward_hardware.runtime import PolicyRunner
from realward_policies.export import check
from realward_policies.imported import onnx_operators

pytestmark = pytest.mark.filterwarnings("ignore")  # torch has deprecated TorchScript
SAMPLE = "legged/rl_sar_go2/robot_lab"
BRIEF = ["episodes=1", "task.episode_seconds=0.2"]


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported") / "bundle"
    files = f"network={shared(SAMPLE) / 'policy.pt'}", f"config={shared(SAMPLE) / 'config.yaml'}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(check, "STEPS", 100)
        assert realward("import", *files, *BRIEF, "robot=go2", "c=false", f"out={folder}") == 0
    return folder


def opened(folder, *words):
    return rehearse.parse(Keys.parse([f"policy={folder}", *words]))


def test_the_sample_equals_its_original_while_walking(sample):
    """Both get the bundle's last action. Fed its own, even the original in float64 drifts by more
    than 1e-5, since the network amplifies rounding in that input."""
    rehearsal = opened(sample)
    source, settings = rehearsal.source, rehearsal.settings
    twin, runner = settings.twin.build(source.experiment.robot, 0), PolicyRunner(source.content)
    original, action = torch.jit.load(shared(SAMPLE) / "policy.pt"), np.zeros(12, np.float32)
    labels, pose = twin.robot.outputs[0].labels, np.tile([0, 0.8, -1.5], 4)
    gains, worst = {"joint_stiffness": np.full(12, 20), "joint_damping": np.full(12, 0.5)}, 0
    motors = [labels.index(name) for name in foreign.MOTORS]
    for _ in range(200):
        channels = twin.sense(scan=False) | {"velocity_command": np.array([0.6, -0.3, 0.4])}
        now = foreign.Sensed(channels, labels, foreign.MOTORS)
        terms = now.spin / 4, now.gravity, now.command, now.angles - pose, now.speeds / 20, action
        action = original(torch.tensor(np.concatenate(terms)).float()[None])[0].detach().numpy()
        expected = np.clip(pose + action * np.tile([0.125, 0.25, 0.25], 4), *go2.LIMITS.T)
        commands = runner.step(channels)
        remembered = runner.state[1:13][motors]
        errors = commands["joint_target"][motors] - expected, remembered - action
        worst, action = max(worst, np.abs(errors).max()), remembered
        twin.advance(commands | gains, 0.02)
    assert worst < 1e-5
    assert np.linalg.norm(twin.truth()["base_position"][:2]) > 1.5
    target = policy_target(source.manifest)
    assert (target.stiffness, target.damping) == ((20,) * 12, (0.5,) * 12)
    assert any("held at its joint's limit" in note for note in result_of(sample)["notes"])


@pytest.mark.parametrize("twin", ["mujoco", "pybullet"])
def test_the_sample_walks(sample, twin, tmp_path):
    """Eight commands, each from its second second on. The benchmark's forty take too long."""
    pytest.importorskip(twin)
    brief = "mission.episodes=1", "mission.seconds=16", "mission.command_seconds=2"
    rehearsal = opened(sample, f"twin={twin}", "seed=2", *brief)
    metrics = rehearse.in_lockstep(rehearsal, rehearsal.source.content, tmp_path).metrics
    assert metrics["falls"] == 0
    assert metrics["settled_velocity_error"] < 0.15


def save_onnx(module, size, path):
    torch.onnx.export(module, (torch.zeros(1, size),), path, dynamo=False)
    return path


@pytest.fixture
def with_history(tmp_path, monkeypatch):
    """The words of an import, the network, and a check that is short."""
    monkeypatch.setattr(check, "STEPS", 40)
    folder, network = tmp_path / "my run [é], 2", foreign.perceptron(135)
    config = foreign.isaac_env(3, history_length=3, history_order="time")
    foreign.save(folder / "env.yaml", config)
    path = save_onnx(network, 135, folder / "policy.onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="policy.onnx.data")
    files = f"network={path}", f"config={folder / 'env.yaml'}"
    return [*files, *BRIEF, "robot=go2", "joint_order=physx", "out=bundle"], network


def test_an_onnx_network_with_history_becomes_a_bundle_with_c(with_history):
    words, network = with_history
    assert realward("import", *words, "c=true") == 0
    bundle, history = Bundle.load("bundle"), foreign.History([2, 1, 0], True, False)
    assert result_of("bundle")["metrics"]["c_error"] < 1e-5
    assert list(bundle.manifest.provenance["imported"]["files"]) == ["policy.onnx", "env.yaml"]
    runner, random, action = PolicyRunner(bundle), np.random.default_rng(0), np.zeros(12)
    (target,), pose = bundle.manifest.outputs, foreign.listed(foreign.POSE, foreign.PHYSX)
    for _ in range(30):
        channels = foreign.random_channels(random, target.labels)
        now = foreign.Sensed(channels, target.labels, foreign.PHYSX)
        terms = [now.spin.clip(-0.5, 0.5) / 4, now.gravity, now.command, now.angles - pose]
        action = network(torch.tensor(history([*terms, now.speeds / 20, action])).float()).numpy()
        wanted = pose + action * foreign.listed(foreign.SCALE, foreign.PHYSX)
        wanted[:4] = wanted[:4].clip(min=-0.1)
        expected = target.clip(wanted[[foreign.PHYSX.index(name) for name in target.labels]])
        np.testing.assert_allclose(runner.step(channels)["joint_target"], expected, atol=1e-5)


def test_a_wrong_translation_fails_the_check(monkeypatch, tmp_path):
    config = foreign.rl_sar(tmp_path, observations=["ang_vel"])
    network = save_onnx(foreign.perceptron(3), 3, tmp_path / "policy.onnx")
    monkeypatch.setattr(check, "STEPS", 4)
    monkeypatch.setitem(onnx_operators.OPERATORS, "Elu", lambda graph, x, alpha: x)
    words = f"network={network}", f"config={config}", "robot=go2", "c=false", "out=bundle"
    assert realward("import", *words, *BRIEF) == 1
    assert [path.name for path in (tmp_path / "bundle").iterdir()] == ["result.json"]


def test_refusals_of_the_command(with_history, refused, tmp_path):
    words = with_history[0]
    assert "robot= is needed" in refused("import", *words[:2])
    assert "sim=isaaclab" in refused("export", "policy=go2", "robot=g1")
    assert "with each joint once" in refused("import", *words, "joint_order=[a,a]")
    assert "would have no effect" in refused("import", *words, "task.reward.alive=2")
    assert "the ground is flat" in refused("import", *words, "task.terrain.levels=2")
    assert "robot.pose cannot be set" in refused("import", *words, "robot.pose=[0,1,-2]")
    assert "which the robot g1 does not have" in refused(
        "import", words[0], f"config={foreign.rl_sar(tmp_path)}", "robot=g1"
    )
    assert not (tmp_path / "bundle").exists()


@pytest.fixture
def description(tmp_path):
    files = foreign.rl_sar(tmp_path), tmp_path / "go2/base.yaml"
    return rl_sar.describe(read_yaml(files[1])["go2"] | read_yaml(files[0])["go2/mine"])


@pytest.mark.parametrize("kind", ["onnx", "torchscript"])
@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        (48, 12, "takes 48 values, but .* add up to 45: commands 3, ang_vel 3, .*linear velocity"),
        (33, 12, "trained without dof_pos or dof_vel or actions"),
        (270, 12, "a history of 6 steps"),
        (45, 16, "gives 16 actions, but the config drives 12 joints"),
    ],
)
def test_sizes_that_do_not_add_up(tmp_path, description, kind, inputs, outputs, message):
    path, network = tmp_path / "network", foreign.perceptron(inputs, outputs)
    if kind == "onnx":
        save_onnx(network, inputs, path)
    else:
        torch.jit.trace(network, torch.zeros(1, inputs)).save(path)
    with pytest.raises(InputError, match=message):
        open_network(path, description)


def test_files_that_are_no_usable_network(tmp_path, description):
    path = tmp_path / "policy.pt"

    def refusal():
        with pytest.raises(InputError) as caught:
            open_network(path, description)
        return str(caught.value)

    assert "is not a file" in refusal()
    torch.save({"actor_state_dict": {}}, path)
    assert "training checkpoint" in refusal()
    for content in (
        b"",
        b"not a network",
        save_onnx(foreign.perceptron(45), 45, path).read_bytes(),
    ):
        path.write_bytes(content[:900])
        assert "neither ONNX nor TorchScript" in refusal()
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal()
    torch.jit.script(foreign.perceptron(45)).save(path)
    path.write_bytes(path.read_bytes()[:-100])
    assert "truncated" in refusal()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("policy/constants.pkl", b"")
    assert "cannot be loaded" in refusal()
