"""Every kind of term, as a user adds it, in every family."""

import math
import re
import sys
from dataclasses import dataclass

import pytest
import torch

import own_terms  # noqa: F401
from helpers import CPU, ROOT, assert_identical, experiment
from realward.artifacts import checkpoints
from realward.experiment import composition
from realward.experiment.keys import Keys
from realward_hardware.errors import CheckError, InputError
from realward_sim import terms
from realward_sim.interfaces import scoring_env
from realward_sim.interfaces.saved_state import require_like
from realward_sim.returns import IdleController
from realward_sim.terms import registry
from two_devices import DEVICE, TwoDevices

BEAM = ROOT / "examples/ball_beam"
WORLDS = 3


@dataclass(frozen=True)
class Family:
    words: tuple[str, ...]
    field: str  # that an event may change
    channel: str  # with one value for each of that field's
    reward: str  # a built-in one


FAMILIES = {
    "quadrotor": Family(("experiment=quadrotor",), "velocity", "linear_velocity", "distance"),
    "legged": Family(("experiment=go2",), "qvel", "joint_velocity", "velocity"),
    "car": Family(
        ("experiment=carl", "task.towns=1", "task.routes_per_town=1", "task.vehicles=0"),
        *("speed", "speed", "completion"),
    ),
    "arm": Family(("experiment=vla_sft", "task.blind=true"), "qvel", "joint_position", "success"),
    "plugin": Family((), "speed", "speed", "near"),
}


@pytest.fixture(params=FAMILIES)
def family(request):
    return FAMILIES[request.param]


def beam_task(tables, device):
    sys.path.insert(0, str(BEAM))
    try:
        from ball_beam_terms import Balance, Beam
    finally:
        sys.path.remove(str(BEAM))
    own = {"reward": {"near": 1.0}, "commands": {"target": {}}, "terminations": {"fell": {}}}
    tables = {name: own.get(name, {}) | tables.get(name, {}) for name in own | tables}
    settings = Balance(kind="balance_terms", rate_hz=25, episode_seconds=4, **tables)
    beam = Beam(kind="beam", reach=0.4, max_slope=0.25, lag=(0.03, 0.1))
    return settings.build(beam, experiment().sim, device)


def task_with(family, device=CPU, **tables):
    if not family.words:
        return beam_task(tables, device)
    chosen = experiment(*family.words)
    values = chosen.task.model_dump()
    settings = type(chosen.task)(**values | {k: values[k] | v for k, v in tables.items()})
    return settings.build(chosen.robot, chosen.sim, device)


def started(family, device=CPU, training=False, **tables):
    task = task_with(family, device, **tables)
    env = task.make_env(WORLDS, 0) if training else scoring_env(task, WORLDS, 0)
    seen, commands = env.reset(), IdleController(env).act({})
    return env, seen, lambda: env.step(commands)


def column(env, step, name):
    return step.reward_terms[:, env.reward_names.index(name)].tolist()


def test_a_reward_is_weighted_and_sees_the_state_before_the_reset(family):
    rewards = {"clock": {"weight": 2.0, "scale": 10.0}}
    env, _, step = started(family, reward=rewards, terminations={"stops": {"steps": 2}})
    _, _, plain = started(family)
    for count in (1, 2):
        ours, theirs = step(), plain()
        assert column(env, ours, "clock") == [10.0 * count] * WORLDS
        torch.testing.assert_close(ours.reward, theirs.reward + 20.0 * count)
    assert column(env, step(), "clock") == [10.0, 30.0, 30.0]


def test_a_built_in_reward_is_dropped(family):
    env, _, step = started(family, reward={family.reward: None, "clock": 1.0})
    assert dict(zip(env.reward_names, env.reward_weights, strict=True)).get(family.reward, 0) == 0
    assert step().reward.isfinite().all()


@pytest.mark.parametrize(
    ("name", "terminated", "paid"),
    [("fails", True, [0, 1, 0]), ("succeeds", True, [2, 0, 1]), ("stops", False, [2, 0, 0])],
)
def test_a_termination_ends_its_own_world_with_its_outcome(family, name, terminated, paid):
    rewards = {"clock": 1.0, "failure": -5.0, "success": 1.0}
    env, _, step = started(family, reward=rewards, terminations={name: {"steps": 2}})
    assert not step().metrics[f"termination/{name}"].any()
    last = step()
    assert last.terminated.tolist() == [terminated, False, False]
    assert last.truncated.tolist() == [not terminated, False, False]
    assert last.metrics[f"termination/{name}"].tolist() == [1, 0, 0]
    assert [column(env, last, reward)[0] for reward in rewards] == paid
    assert env.state.steps.tolist() == [0, 2, 2]


def test_an_event_changes_only_the_worlds_where_it_is_due(family):
    events = {"assign": {"field": family.field, "value": 0.25}}
    env, _, step = started(family, events=events, terminations={"stops": {"steps": 2}})

    def assigned():
        return (getattr(env.state, family.field) == 0.25).reshape(WORLDS, -1).all(dim=1).tolist()

    assert assigned() == [True] * WORLDS
    getattr(env.state, family.field).fill_(0.1)
    step()
    assert step().metrics["event/assign"].tolist() == [1, 0, 0]
    assert assigned() == [True, False, False]


def test_a_command_is_a_channel_that_lasts_for_an_episode_or_is_redrawn(family):
    commands = {"goal": {}, "moving": {"term": "goal", "mean_seconds": 0}}
    env, seen, step = started(family, commands=commands, terminations={"stops": {"steps": 1}})
    assert {"goal", "moving"} <= {channel.name for channel in env.spec.observations}
    first, result = {name: seen[name].clone() for name in commands}, step()
    assert ((first["goal"] >= 1) & (first["goal"] <= 2)).all()
    assert torch.equal(result.final_observation["goal"], first["goal"])
    assert (result.observation["goal"] == first["goal"]).all(dim=1).tolist() == [False, True, True]
    assert (result.observation["moving"] != first["moving"]).all()
    torch.testing.assert_close(result.metrics["command/goal"], first["goal"].mean(dim=1))


def test_a_sensor_adds_a_channel_or_replaces_one_and_reads_once_a_step(family):
    rate_hz = task_with(family).spec.rate_hz
    sensors = {"readings": {}, family.channel: {"term": "delayed", "seconds": 1 / rate_hz}}
    start = {"assign": {"field": family.field, "value": 0.25}}
    _, seen, step = started(
        family, sensors=sensors, events=start, terminations={"stops": {"steps": 2}}
    )
    first = seen[family.channel].clone()
    if family.field != "qvel" or family.channel == "joint_velocity":
        assert (first == 0.25).all()  # with no noise, since the built-in sensor is replaced
    torch.testing.assert_close(step().observation[family.channel], first)
    last = step()
    assert last.final_observation["readings"][:, 0].tolist() == [3, 3, 3]
    assert last.observation["readings"][:, 0].tolist() == [1, 3, 3]
    assert last.metrics["sensor/readings"].shape == (WORLDS,)


def test_a_curriculum_changes_weights_and_parameters_in_training_only(family):
    ramps = {
        "ramp": {"key": f"reward.{family.reward}.weight", "rate": 1.0},
        "wider": {"term": "ramp", "key": "reward.clock.scale", "rate": 10.0},
    }
    for training in (True, False):
        env, _, step = started(family, training=training, reward={"clock": 1.0}, curriculum=ramps)
        index = env.reward_names.index(family.reward)
        before = float(env.reward_weights[index])
        step(), step()
        assert env.reward_weights[index] == before + training * WORLDS
        last = step()
        assert column(env, last, "clock")[1] == 3 * (1 + training * 10 * WORLDS)
        assert ("curriculum/ramp" in last.metrics) == training


def every_kind(family):
    return {
        "reward": {"clock": 1.0},
        "terminations": {"fails": {"steps": 3}},
        "events": {"shake": {"field": family.field, "size": 0.05}},
        "commands": {"goal": {"mean_seconds": 0.2}},
        "sensors": {"readings": {}},
        "curriculum": {"ramp": {"key": "events.shake.size", "rate": 0.001}},
    }


def test_a_saved_state_goes_on_exactly_with_every_kind_of_term(family, tmp_path):
    (env, _, step), (other, _, resumed) = (
        started(family, training=True, **every_kind(family)) for _ in range(2)
    )
    for _ in range(8):
        step()
    checkpoints.save(tmp_path / "state", env.state_dict())
    saved = checkpoints.load(tmp_path / "state")
    require_like(saved, other.state_dict())
    other.load_state_dict(saved)
    for _ in range(8):
        ours, theirs = step(), resumed()
        assert torch.equal(ours.reward, theirs.reward)
    assert_identical(env.state_dict(), other.state_dict())
    assert env.state.memory("shakes", keep=True).sum() > 0


@pytest.mark.parametrize("name", ["quadrotor", "legged", "car", "plugin"])
def test_a_users_terms_make_no_trip_to_the_host(name):
    with TwoDevices() as mode:
        _, _, step = started(FAMILIES[name], DEVICE, training=True, **every_kind(FAMILIES[name]))
        step()
        mode.trips.clear()
        for _ in range(4):
            step()
        assert not mode.trips
    assert not mode.faults


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        ("shape", "float32 with shape (3, 1)"),
        ("dtype", "bool with shape (3,)"),
        ("device", "on meta"),
        ("number", "of type float"),
    ],
)
def test_a_wrong_result_is_named_with_what_was_expected(fault, found):
    _, _, step = started(FAMILIES["quadrotor"], reward={"faulty": {"weight": 1, "fault": fault}})
    with pytest.raises(InputError, match=r"task.reward.faulty \(from own_terms\)") as error:
        step()
    assert found in str(error.value)
    assert "should be a float tensor of shape (3,) on cpu" in str(error.value)


def test_a_nan_is_named_at_once_on_a_cpu_and_before_a_checkpoint_on_a_gpu(family):
    faulty = {"faulty": {"weight": 1, "fault": "nan"}}
    with pytest.raises(CheckError, match=r"task.reward.faulty .* NaN"):
        started(family, reward=faulty)[2]()
    if not family.words:
        with TwoDevices():
            env, _, step = started(family, DEVICE, reward=faulty)
            assert step().reward.isfinite().all()
            with pytest.raises(CheckError, match=r"task.reward.faulty .* NaN"):
                env.state_dict()


def test_a_world_that_goes_nan_is_reset_alone_and_no_term_is_blamed(family):
    env, _, _ = started(family, **every_kind(family))
    commands = IdleController(env).act({})
    for command in commands.values():
        command[1] = torch.nan
    step = env.step(commands)
    assert step.invalid.tolist() == [False, True, False]
    channels = [*step.observation.values(), *step.final_observation.values()]
    assert all(x.float().isfinite().all() for x in (step.reward, *step.metrics.values(), *channels))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("+task.reward.clokc=1", "no term 'clokc'. Did you mean 'clock'?"),
        ("+task.reward.clock={weight:1,scal:2}", "no parameter 'scal'. Did you mean 'scale'?"),
        ("+task.reward.actoin=null", "drops nothing. Did you mean 'action'?"),
        ("++task.events.disturbances=null", "Did you mean 'disturbance'?"),
        ("task.reward.clock=1", "write +task.reward.clock="),
        ("task.terminations.fails.steps=1", "write +task.terminations.fails.steps="),
        ("experiment=vla_sft +task.reward.clock=1", "algo=vla_sft learns from no reward"),
        ("+task.reward.clock={scale:2}", "task.reward.clock.weight needs a value"),
        ("task.reward.alive=true", "task.reward.alive.weight=True is not possible"),
        ("+task.terminations.fails={steps:x}", "task.terminations.fails.steps='x' is not possible"),
        ("+task.terminations.fails=true", "or null to drop it"),
        ("+task.terminations.off_target.max_error=2", "Set task.max_error"),
        ("+task.reward.mine={term:distance,weight:1}", "a kernel computes 'distance'"),
        ("+task.sensors.speed={term:noisy,deviation:1}", "has no channel 'speed'"),
        ("+task.sensors.position.term=readings", "the channel that it replaces has (3,)"),
        ("experiment=go2 +task.terminations.runaway={}", "reads a QuadrotorState"),
        ("experiment=go2 +task.commands.forwards=[0,1]", "Did you mean 'forward'?"),
        ("experiment=go2 task.events.pushes=null task.pushes.speed=1", "would have no effect"),
        ("experiment=carl +task.reward.infraction=-2", "Set task.reward.terminal_penalty"),
        ("experiment=rift +task.terminations.fails={steps:1}", "cannot run task.terminations"),
    ],
)
def test_a_bad_entry_is_refused(words, complaint, refused):
    assert complaint in refused("train", *words.split())


@pytest.mark.parametrize("table", ["reward", "terminations", "commands", "curriculum", "sensors"])
def test_only_an_event_may_edit_the_state(table):
    entry = {"field": "velocity"} | ({"weight": 1} if table == "reward" else {})
    env = task_with(FAMILIES["quadrotor"], **{table: {"meddles": entry}}).make_env(WORLDS, 0)
    with pytest.raises(InputError, match=rf"task.{table}.meddles .* changed state.velocity"):
        env.reset(), env.step(IdleController(env).act({}))
    assert env.state.velocity.abs().max() < 50


def test_a_reward_that_edits_the_state_is_refused_in_inference_mode_too(family):
    _, _, step = started(family, reward={"meddles": {"weight": 1, "field": family.field}})
    with torch.inference_mode(), pytest.raises(InputError, match=f"changed state.{family.field}"):
        step()


@pytest.mark.parametrize(
    ("name", "table", "field", "how", "complaint"),
    [
        ("quadrotor", "events", "velocty", "assign", "Did you mean 'velocity'?"),
        ("quadrotor", "events", "target_position", "edit", "may change only position,"),
        ("legged", "events", "height", "edit", "may change only qpos, qvel, position,"),
        ("legged", "events", "velocity", "assign", "set velocity to a tensor of float32 with"),
        ("arm", "events", "joint_velocity", "edit", "may change only qpos, qvel."),
        ("plugin", "sensors", "channels", "item", "changed state.channels["),
    ],
)
def test_a_change_that_cannot_act_is_refused(name, table, field, how, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)):
        started(FAMILIES[name], **{table: {"meddles": {"field": field, "how": how}}})


def test_an_event_sets_a_legged_robots_velocity_in_the_body_frame():
    @terms.event
    def shove(state):
        state.velocity[:, 0] = 2.0
        state.joint_velocity += 0.5

    env, seen, step = started(FAMILIES["legged"], events={"shove": {}})
    torch.testing.assert_close(seen["base_velocity"][:, 0], torch.full((WORLDS,), 2.0))
    qpos, qvel = env.state.qpos.float(), env.state.qvel.float()
    yaw = 2 * torch.atan2(qpos[:, 6], qpos[:, 3])
    forward = qvel[:, 0] * yaw.cos() + qvel[:, 1] * yaw.sin()
    torch.testing.assert_close(forward, torch.full((WORLDS,), 2.0))
    assert (qvel[:, 6:] == 0.5).all()
    assert (step().observation["base_velocity"][:, 0] != 2).all()  # it is due only at the start


def test_a_drop_needs_a_term_or_an_inherited_entry(tmp_path):
    (folder := tmp_path / "experiment").mkdir()
    for name, parent, entry in [
        ("parent", "quadrotor", "mine: {term: absent, weight: 1}"),
        ("child", "parent", "mine: null"),
        ("typo", "parent", "mien: null"),
    ]:
        text = f"# @package _global_\ndefaults: [{parent}, _self_]\ntask: {{reward: {{{entry}}}}}"
        (folder / f"{name}.yaml").write_text(text)

    def composed(*words, stored=None):
        return composition.compose("train", Keys.parse(words, str(tmp_path)), stored)

    child = composed("experiment=child", "+task.reward.clock=null")
    assert child["task"]["reward"]["mine"] is None
    stored = {"task": child["task"]}
    assert composed("experiment=_as_trained", stored=stored)["task"] == child["task"]
    with pytest.raises(InputError, match=r"mien=null drops nothing\. Did you mean 'mine'"):
        composed("experiment=typo")


def test_a_cell_may_run_twice_but_two_modules_may_not_share_a_name():
    cell = "@terms.reward\ndef {}(state):\n    return state.zeros() + {}"
    for value in (1, 2):
        exec(cell.format("constant", value), {"terms": terms, "__name__": "notebook"})
        env, _, step = started(FAMILIES["plugin"], reward={"constant": 1.0})
        assert column(env, step(), "constant") == [value] * WORLDS
    with pytest.raises(InputError, match="notebook has a term of that name"):
        exec(cell.format("constant", 3), {"terms": terms, "__name__": "other_notebook"})
    exec(cell.format("distance", 3), {"terms": terms, "__name__": "other_notebook"})
    with pytest.raises(InputError, match="other_notebook adds 'distance'"):
        task_with(FAMILIES["quadrotor"])


@pytest.mark.parametrize("flow_deck", [False, True])
def test_the_quadrotors_fused_step_equals_its_step_around_torch_terms(flow_deck):
    tables = {"flow_deck": {"enabled": flow_deck}}
    fused, split = (
        task_with(FAMILIES["quadrotor"], **tables, **more).make_env(64, 0)
        for more in ({}, {"reward": {"clock": 0.0}})
    )
    assert (fused.is_fused, split.is_fused) == (True, False)
    fused.reset(), split.reset()
    thrust, failures = {"rotor_thrust": torch.full((64, 4), 0.02)}, 0
    for _ in range(70):
        ours, theirs = fused.step(thrust), split.step(thrust)
        for name in vars(ours).keys() - {"reward_terms"}:
            torch.testing.assert_close(
                getattr(theirs, name), getattr(ours, name), atol=1e-4, rtol=1e-4
            )
        failures += ours.terminated.sum()
    assert failures > 32


def test_a_command_moves_the_quadrotors_target_and_episodes_start_around_it():
    @terms.command
    def far(state):
        return state.zeros(3) + 7

    env, seen, step = started(FAMILIES["quadrotor"], commands={"target_position": {"term": "far"}})
    assert (seen["target_position"] == 7).all()
    assert (seen["true_position"] - 7).abs().max() <= 0.3
    assert max(column(env, step(), "distance")) < 0.52


@pytest.mark.parametrize(("name", "dropped"), [("quadrotor", "off_target"), ("car", "route_dev")])
def test_a_termination_that_a_kernel_has_is_dropped(name, dropped):
    limit = {"reward": {"max_deviation": 1e-6}} if name == "car" else {}
    for entry in ({}, None):
        env, _, step = started(FAMILIES[name], terminations={dropped: entry}, **limit)
        env.state.position[:, 1] += 1.5 if name == "quadrotor" else 0.05
        env.state.position[:, 0] += 0.05
        assert step().terminated.tolist() == [entry is not None] * WORLDS


def test_the_arms_trials_end_earn_and_log_by_their_terms():
    tables = {"reward": {"clock": 0.5}, "terminations": {"succeeds": {"steps": 2}}}
    tables["curriculum"] = {"ramp": {"key": "reward.clock.weight", "rate": 1.0}}
    env = task_with(FAMILIES["arm"], **tables).make_env(2, 0)
    env.begin([1, 2])
    env.play(env.goal[:, None].repeat(1, 3, 1))
    assert env.progress.success.tolist() == [True, False]
    assert env.progress.steps.tolist() == [2, 3]
    assert env.progress.reward.tolist() == [0.5 * (1 + 2) + 1, 0.5 * (1 + 2 + 3)]
    logged = env.statistics()
    assert logged["reward/clock"] == pytest.approx(4.5 / 5)
    assert logged["task/termination/succeeds"] == pytest.approx(1 / 5)
    env.begin([3, 4])
    assert env.reward_weights.tolist() == [1, 0.5 + 5]  # the curriculum counts the steps played


def test_a_simulation_rolls_delays_and_is_scored_as_worked_out_by_hand():
    sensors = {"speed": {"term": "delayed", "seconds": 0.06}}  # a step and a half
    task = beam_task({"sensors": sensors, "reward": {"near": None, "alive": 1.0}}, CPU)
    env = scoring_env(task, WORLDS, 0)
    env.reset()
    env.state.slope.fill_(0.1)
    for _ in range(3):
        seen = env.step({"servo": torch.full((WORLDS, 1), 0.1)}).observation
    gain = 0.04 * 5 / 7 * 9.81 * math.sin(0.1)  # m/s in each step
    assert env.state.speed[:, 0].tolist() == pytest.approx([3 * gain] * WORLDS)
    assert seen["speed"][:, 0].tolist() == pytest.approx([1.5 * gain] * WORLDS)
    env.step({"servo": torch.tensor([[0.0], [torch.nan], [0.0]])})
    assert env.last_invalid_world().items() >= {"world": 1, "servo": "[nan]"}.items()

    evaluation = task.evaluate(IdleController(env), WORLDS, seed=0)
    assert evaluation.metrics["mean_return"] == evaluation.metrics["idle_mean_return"] == 100
    assert evaluation.metrics["survival_rate"] == 1
    assert "doing nothing" in evaluation.shortfalls[0]


def test_a_sensors_delay_can_vary_during_a_run_up_to_the_configs():
    task = beam_task({"sensors": {"speed": {"term": "delayed", "seconds": 0.08}}}, CPU)  # 2 steps
    env, servo = scoring_env(task, WORLDS, 0), {"servo": torch.full((WORLDS, 1), 0.1)}
    env.reset()
    speeds = []
    for late in (0, 1, 2, 0):
        env.state.set("sensors.speed.seconds", 0.04 * late)
        seen = env.step(servo).observation
        speeds.append(env.state.speed.clone())
        torch.testing.assert_close(seen["speed"], speeds[-1 - late])
    env.state.set("sensors.speed.seconds", 0.1)
    with pytest.raises(InputError, match=r"seconds to 0\.1, which is more than the config's 0\.08"):
        env.step(servo)


def test_noise_is_fresh_on_each_step_and_its_bias_lasts_for_an_episode():
    sensors = {"speed": {"term": "noisy", "deviation": 0.3, "bias": 0.4}}
    env = scoring_env(beam_task({"sensors": sensors}, CPU), 4000, 0)
    first = env.reset()["speed"]
    second = env.step({"servo": torch.zeros(4000, 1)}).observation["speed"]
    assert first.std() == pytest.approx(0.5, rel=0.05)
    assert (second - first).std() == pytest.approx(0.3 * math.sqrt(2), rel=0.05)


def test_the_manual_lists_every_built_in_term_and_every_quantity(family):
    page = (ROOT / "docs/terms.md").read_text()
    state, named = started(family)[0].state, set(re.findall(r"`(?:state\.)?(\w+)", page))
    for table in registry.TABLES:
        offered = registry.offered(table, type(state))
        assert {name for name, term in offered.items() if term.is_built_in} <= named
    properties = {name for name in vars(type(state)) if not name.startswith("_")} - {"writable"}
    assert not family.words or {*state.writable, *properties} <= named
