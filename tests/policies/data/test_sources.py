"""Windows of replay, datasets and recordings; and the examples, as a user runs them."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import (
    CPU,
    QUICK,
    ROOT,
    TINY_PPO,
    Counter,
    assert_identical,
    experiment,
    final_state,
    pretrained,
    realward,
)
from realward.artifacts import checkpoints
from realward.training.loop import Training
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.recording.writer import Recorder
from realward_policies.data.context import TrainingContext
from realward_policies.data.dataset import Dataset, recorded_episodes
from realward_policies.data.interaction import Interaction
from realward_policies.data.transitions import Transitions
from realward_policies.export import check
from realward_policies.policy import FeatureSettings, PolicyController
from realward_sim.quadrotor.task import QuadrotorTask

EXAMPLES = ROOT / "examples/learners"
FEATURES = FeatureSettings(
    actor={"channel": {"channel": "observation"}, "action_history": {}},
    critic={},
    critic_sees_actor=True,
    action={"map": "linear"},
)


def recurrent_policy():
    chosen = experiment("model=gru")
    return chosen.algo.make_policy(Counter.spec, FEATURES, chosen.model)


def test_replay_gives_a_recurrent_network_the_outputs_that_it_had_when_acting():
    """Whether a window starts within an episode, or before it, and with NaN steps left out."""
    policy, env = recurrent_policy(), Counter(3, length=6, ending="invalid")
    interaction, acted = Interaction(env, policy, FEATURES), []
    env.count += torch.arange(3)[:, None]  # so that the worlds' episodes end apart
    replay = Transitions(interaction, 100, {}, None, memory_steps=3)
    outputs = interaction.propose()
    for _ in range(14):
        kept = ~replay.take(outputs + torch.rand(3, 1)).step.invalid
        before, outputs = outputs, interaction.propose()
        acted.append(torch.cat([before, outputs], dim=1)[kept])
    batch = replay.rows(torch.arange(len(replay)))
    found = [replay.outputs(policy.network, batch, prefix) for prefix in ("", "next_")]
    torch.testing.assert_close(torch.cat(found, dim=1), torch.cat(acted))


def test_a_dataset_has_each_steps_features_and_keeps_its_episodes_apart():
    def episode(seen, taken):
        return {"observation": np.c_[seen], "action": np.c_[taken]}

    context = TrainingContext(recurrent_policy(), CPU)
    episodes = [episode([1.0, 2], [0.5, 7]), episode([3.0, 4, 5], [-0.5, 0.25, 0])]
    batch = Dataset(context, episodes, memory_steps=3).rows(torch.arange(5))
    assert batch["actor_input"].tolist() == [[1, 0], [2, 0.5], [3, 0], [4, -0.5], [5, 0.25]]
    assert batch["action"][:, 0].tolist() == [0.5, 1, -0.5, 0.25, 0]
    assert batch["window/actor_input"][:, 4, 0].tolist() == [3, 4, 5]
    assert batch["window/ended"][:, 3].tolist() == [True, False, False]
    for bad in (episode([1.0, np.nan], [0, 0]), episode([1.0, 2], [0]), {"action": np.c_[[0]]}):
        with pytest.raises(InputError, match="needs finite values of"):
            Dataset(context, [bad])
    with pytest.raises(InputError, match="no steps"):
        Dataset(context, [])


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Two flights of 150 steps, in which every rotor's thrust rises with the roll rate."""
    path = tmp_path_factory.mktemp("recorded") / "flight.mcap"
    manifest, random = Manifest.read(pretrained("crazyflie")), np.random.default_rng(0)
    recorder = Recorder(path, manifest, (*manifest.inputs, *manifest.outputs), "policy")
    for step in range(320):
        now, seen = step / manifest.rate_hz, still(manifest, random.uniform(-1, 1))
        recorder.note_mode(now, "active" if step % 160 >= 10 else "passive")
        thrust = {"rotor_thrust": np.full(4, thrust_for(manifest, seen["angular_velocity"][0]))}
        recorder.write_step(now, seen, np.zeros(0), thrust, {})
    recorder.close()
    return path


def still(manifest, roll_rate):
    seen = {c.name: np.zeros(c.shape, np.float32) for c in manifest.inputs}
    seen["orientation"][0], seen["angular_velocity"][0] = 1, roll_rate
    return seen


def thrust_for(manifest, roll_rate):
    (rotors,) = manifest.outputs
    return rotors.low[0] + (rotors.high[0] - rotors.low[0]) * (0.5 + 0.3 * roll_rate)


@pytest.fixture
def examples(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(check, "STEPS", 10)
    return ["--config-dir", str(EXAMPLES / "configs")]


def test_a_recording_is_cut_where_the_policy_did_not_drive(recording):
    chosen = experiment()
    policy = chosen.make_policy(chosen.make_task(CPU).spec)
    assert [len(e["rotor_thrust"]) for e in recorded_episodes(recording, policy)] == [150, 150]
    policy.spec = dataclasses.replace(policy.spec, rate_hz=7.0)
    with pytest.raises(InputError, match="at 7 Hz"):
        recorded_episodes(recording, policy)


def test_the_example_learner_clones_a_recording_and_builds_no_simulator(
    recording, examples, monkeypatch
):
    import cloning

    def refuse(*_):
        pytest.fail("A simulator was built.")

    monkeypatch.setattr(QuadrotorTask, "make_env", refuse)
    options = {"dataset": str(recording), "batch_size": 64, "updates": 100, "learning_rate": 0.003}
    algo = cloning.CloningSettings(kind="cloning", num_envs=1, **options)
    memories = "position_integral acceleration angular_acceleration target_jerk action_filter"
    words = [f"features.actor.{name}=null" for name in memories.split()]
    chosen = experiment(*words, "head=deterministic", "steps=12800", "checkpoint_every=6400")
    chosen = chosen.model_copy(update={"algo": algo})
    whole, resumed = Training(chosen), Training(chosen, resuming=True)
    Path("run").mkdir()
    whole.run(Path("run"), [])

    manifest, controller = (
        Manifest.read(pretrained("crazyflie")),
        PolicyController(whole.policy, CPU),
    )
    controller.start(1)
    for rate in (-0.7, 0.4):
        seen = {name: torch.tensor(value[None]) for name, value in still(manifest, rate).items()}
        thrust = controller.act(seen)["rotor_thrust"][0].tolist()
        assert thrust == pytest.approx([thrust_for(manifest, rate)] * 4, rel=0.03)

    resumed.load_state_dict(checkpoints.load(checkpoints.in_run(Path("run"))[-2]))
    with resumed.arithmetic.in_use():
        resumed.learner.iterate(0.5)
    assert_identical(resumed.policy.state_dict(), final_state("run")["learner"]["policy"])


@pytest.mark.parametrize(
    "words",
    [
        ["algo=cloning", "head=binned", "dataset=RECORDING", "algo.updates=2"],
        [*TINY_PPO, "head=binned", "head.bins=5"],
        [
            *("algo=sac", "model=gru", "algo.memory_steps=2", "algo.num_envs=100"),
            *("algo.replay_size=500", "algo.critic_hidden=[8]"),
        ],
    ],
    ids=["the example learner", "the example head", "recurrent sac"],
)
def test_a_run_exports_a_graph_that_passes_its_check(words, recording, examples):
    plugins = "plugins=[binned_head,cloning]"
    words = [word.replace("RECORDING", str(recording)) for word in words]
    assert realward("train", *examples, plugins, *QUICK, *words, "steps=1", "out=run") == 0
    assert realward("export", "policy=run", plugins, "c=false", "out=bundle") == 0
    config = json.loads(Path("bundle/manifest.json").read_text())["provenance"]["config"]
    assert config["head"]["kind"] == ("binned" if "head=binned" in words else "auto")
