"""Found-RL's losses against hand-worked numbers and autograd, and where its answers land."""

import copy
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from helpers import CPU, assert_identical, experiment
from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_hardware.robots.car import car
from realward_policies.algorithms import guidance as losses
from realward_policies.data.augmentation import augmented, shifted, turned
from realward_policies.data.batch import features_in
from realward_policies.data.interaction import Interaction
from realward_policies.data.replay import Replay
from realward_policies.data.teachers.bonus import AlignmentBonus
from realward_policies.data.teachers.settings import ActionGuidance, ValueMargin
from realward_policies.heads import gaussian
from realward_policies.policy import FeatureSettings
from realward_sim.interfaces import Answers, Env, EnvSpec, Step

SMALL = ["model.hidden=[8]", "algo.critic_hidden=[8]", "algo.num_envs=3", "algo.batch_size=8"]
SMALL += ["algo.replay_size=8", "algo.normalise=false", "algo.clip_bonus.enabled=true"]
SMALL += ["algo.trusted_after=0"]
IMAGE = ["task.raster.pixels=16", "model.kernels=[4,3,1]", "algo.shift=0", "algo.rotation=0"]
EXPERIMENTS = {"sac": ["experiment=found_rl"], "drq": ["experiment=found_rl_drq", *IMAGE]}
PAPERS_AWAG = ActionGuidance(
    enabled=True, temperature=2, max_weight=20, weight=0.03, end_steps=300_000
)


def column(*values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


class Stamps(Env):
    """Every scene is a number in 0..1 that no other has, not even after a resume."""

    spec = EnvSpec(
        None,
        10.0,
        (Channel("stamp", (1,)), Channel("image", (7, 16, 16))),
        car("car", (-8.0, 3.0), 0.7).outputs,
    )
    reward_names, num_envs, device = ("alive",), 3, CPU

    def __init__(self):
        self.reward_weights, self.drawn, self.invalid = torch.ones(1), 0, [False] * 3
        self.seen = {"stamp": torch.zeros(3, 1), "image": torch.rand(3, 7, 16, 16)}

    def reset(self):
        """In place, as real engines do."""
        self.seen["stamp"][:, 0] = (self.drawn + torch.arange(1, 4)) / 1024
        self.drawn += 3
        return self.seen

    def step(self, commands):
        seen, never, ones = self.reset(), torch.zeros(3, dtype=torch.bool), torch.ones(3, 1)
        return Step(seen, ones[:, 0], ones, never, never, torch.tensor(self.invalid), seen)

    def state_dict(self):
        return {}

    def load_state_dict(self, state): ...


class Postbox:
    """Works out each answer at once. The test says when, and how often, it is delivered."""

    def __init__(self, answer):
        self.answer, self.written, self.due = answer, [], []

    def ask(self, ids, scenes):
        self.written += zip(ids, map(self.answer, scenes["stamp"][:, 0].tolist()), strict=True)

    def collect(self):
        due, self.due = self.due, []
        return Answers([id for id, _ in due], torch.tensor([values for _, values in due]))


def advice(stamp):
    """The commands of the action (stamp, -stamp)."""
    return [-2.5 + 5.5 * stamp, -0.7 * stamp]


def certain_of(anchor):
    return [float(index == anchor) for index in range(30)]


@pytest.fixture(scope="module")
def make():
    chosen = {name: experiment(*words, *SMALL) for name, words in EXPERIMENTS.items()}

    def learner(name="sac", env=None, teacher=None, judge=None, **changes):
        torch.manual_seed(0)
        env, stamp = env or Stamps(), {"stamp": {"term": "channel", "channel": "stamp"}}
        image = {"image": {"term": "channel", "channel": "image"}} if name == "drq" else {}
        features = FeatureSettings(
            actor=stamp | image, critic=stamp, critic_sees_actor=False, action={"map": "linear"}
        )
        algo = chosen[name].algo.model_copy(update=changes)
        policy = algo.make_policy(env.spec, features, chosen[name].model)
        made = algo.build(Interaction(env, policy, features), 0)
        made.guide.teacher, made.guide.judge = teacher, judge
        return made

    return learner


def test_the_value_margin_is_a_squared_error_over_the_whole_batch():
    taught, replayed = column(5.0, 1.0).requires_grad_(), column(1.0, 2.0).requires_grad_()
    loss = losses.value_margin(taught, replayed, margin=2.0, batch_size=4)
    assert loss.item() == pytest.approx((2**2 + 3**2) / 4)  # no hinge: 2 over the margin counts
    loss.backward()
    assert taught.grad.tolist() == [[1.0], [-1.5]]
    assert replayed.grad is None


def test_action_guidance_counts_only_where_the_teacher_is_better():
    weights = losses.advantage_weights(column(3, 1, 11, 1), column(1, 2, 1, 1), PAPERS_AWAG)
    assert weights[:, 0].tolist() == pytest.approx([math.e / 2, 0, 20 / 2, 0])
    loss = losses.action_guidance(column(-1, -7, -0.5, -9), weights)
    assert loss.item() == pytest.approx((math.e + 10) / 2)
    nobody = losses.advantage_weights(column(1), column(2), PAPERS_AWAG)
    assert losses.action_guidance(column(-3), nobody) == 0


def test_a_teachers_action_at_the_limit_has_a_finite_likelihood():
    head = gaussian.SquashedGaussianHead(1, 1)
    found = head.log_prob(torch.zeros(2, 2), column(math.tanh(1), -1.0))
    assert found[0].item() == pytest.approx(-0.5 - 0.918939 + 0.867562, abs=1e-5)  # + ln cosh²(1)
    assert found[1].isfinite()


def test_the_papers_schedules():
    vmr = ValueMargin(enabled=True, margin=2, weight=1, hold_steps=50_000, end_steps=150_000)
    assert [vmr.weight_at(k * 50_000) for k in range(5)] == [1, 1, 0.5, 0, 0]
    found = [PAPERS_AWAG.weight_at(steps) for steps in (0, 150_000, 300_000, 900_000)]
    assert found == pytest.approx([0.03, 0.009673, 0, 0], abs=1e-6)  # 0.5^0.7 = 0.615572
    for switch in (vmr, PAPERS_AWAG):
        assert switch.model_copy(update={"enabled": False}).weight_at(0) == 0


def test_the_bonus_is_the_scaled_margin_over_unlike_actions(make):
    bonus = AlignmentBonus(0.25, make().policy.action_map)
    # -5.25 m/s² and 0.35 rad: braking hard and turning sharply left, which is anchor 4.
    action, rows = torch.tensor([[-0.5, 0.5]] * 4), torch.zeros(4, 30)
    rows[:, [4, 8, 20]] = torch.tensor(  # its own, a neighbour in both labels, and a negative
        [[0.4, 0.5, 0.1], [0.2, 0.1, 0.7], [0.9, 0.0, 0.1], [0.3, 0.5, 0.2]]
    )
    # Margins 0.3, 0, 0.8 and 0.1: their mean is 0.3, and their variance 0.095.
    expected = [0, -0.25 * 0.3 / 0.095**0.5, 0.25, -0.25 * 0.2 / 0.095**0.5]
    assert bonus(rows, action).tolist() == pytest.approx(expected, abs=1e-4)
    # With a fifth of 0.1, the mean is 0.26 and the variance 0.0824.
    assert bonus(rows[3:], action[3:]).item() == pytest.approx(-0.04 / 0.0824**0.5, abs=1e-4)


EVENTS = st.one_of(
    st.tuples(st.just("step"), st.lists(st.booleans(), min_size=3, max_size=3)),
    st.tuples(st.just("step"), st.just([False] * 3)),
    st.tuples(st.just("deliver"), st.lists(st.integers(0, 20), max_size=8)),
    st.tuples(st.sampled_from(["save", "resume"]), st.none()),
)


@given(st.lists(EVENTS, min_size=8, max_size=30))
def test_no_answer_ever_lands_on_the_wrong_transition(make, events):
    """Replay wraps every three steps, and even the answers of an abandoned future arrive."""
    teacher = Postbox(advice)
    learner = make(teacher=teacher)
    env, saved = learner.interaction.env, copy.deepcopy(learner.state_dict())
    expected, expected_when_saved, first_of_this_life = set(), set(), 0

    def stamps():
        return learner.replay.column("actor_input")[:, 0].tolist()

    arriving = set()
    for event, detail in events:
        if event == "deliver" and teacher.written:
            chosen = [len(teacher.written) - 1 - back % len(teacher.written) for back in detail]
            teacher.due += [teacher.written[index] for index in chosen]
            arriving |= set(chosen)
        elif event == "save":
            saved, expected_when_saved = copy.deepcopy(learner.state_dict()), set(expected)
        elif event == "resume":
            learner, expected = make(env=env, teacher=teacher), set(expected_when_saved)
            learner.load_state_dict(saved)
            first_of_this_life = len(teacher.written)
        elif event == "step":
            timely = [teacher.written[i][1] for i in arriving if i >= first_of_this_life]
            expected |= {stamp for stamp in stamps() if advice(stamp) in timely}
            env.invalid, arriving = detail, set()
            learner.collect()
        mask = learner.replay.column("taught")
        assert mask[:, 0].tolist() == [stamp in expected for stamp in stamps()]
        own = learner.replay.column("actor_input") * torch.tensor([1.0, -1.0])
        torch.testing.assert_close(learner.replay.column("teacher_action"), own * mask)
        assert learner.guide.taught.counts["answers"] == len(expected)


def test_bad_late_and_repeated_answers_are_masked_and_counted(make):
    teacher, judge = Postbox(advice), Postbox(lambda _: certain_of(0))
    learner = make(teacher=teacher, judge=judge, replay_size=12)
    for _ in range(6):  # the first step asks nothing, so the oldest three questions are too old
        learner.collect()
    ids = [id for id, _ in teacher.written]
    bad = [[math.nan, 0.0], [0.0, math.inf], [3.1, 0.0], [-8.1, 0.0], [0.0, -0.71]]
    teacher.due = [*zip(ids[-5:], bad, strict=True), teacher.written[2], (5, [0.0, 0.0])]
    teacher.due += [(ids[-6], [3.0, -0.7]), (ids[-6], [0.0, 0.0])]
    bad = [[math.nan] * 30, [0.0] * 30, [2.0, -1.0] + [0.0] * 28]
    judge.due = [(id, values) for (id, _), values in zip(judge.written[-3:], bad, strict=True)]
    learner.collect()
    assert learner.guide.taught.counts == {"answers": 1, "masked": 5, "late": 2, "duplicates": 1}
    assert learner.guide.judged.counts == {"answers": 0, "masked": 3, "late": 0, "duplicates": 0}
    taught = learner.replay.column("taught")[:, 0] > 0
    assert learner.replay.column("teacher_action")[taught].tolist() == [[1.0, -1.0]]
    assert not learner.replay.column("bonus").any()


def test_the_bonus_is_for_the_action_that_was_taken_in_that_scene(make):
    judge = Postbox(lambda _: certain_of(4))
    learner = make(judge=judge, replay_size=12)
    for _ in range(2):
        learner.guide.take(torch.tensor([[-0.5, 0.5], [0.5, -0.5], [0.5, -0.5]]))
    judge.due = [judge.written[1], judge.written[0]]
    learner.collect()
    weight = learner.guide.settings.clip_bonus.weight
    found = (learner.replay.column("bonus")[:, 0] / weight).tolist()
    assert found == pytest.approx([0, 0, 0, 1, -1, 0, 0, 0, 0], abs=1e-3)


def test_a_rare_answer_is_drawn_often_but_never_fills_the_share(make):
    teacher = Postbox(advice)
    learner = make(teacher=teacher, replay_size=3000, answered_share=0.5)
    for step in range(300):
        learner.collect()
        teacher.due = teacher.written[:2] if step == 5 else []
    counts = [learner.guide.sample(8, learner.random)["taught"].sum().item() for _ in range(50)]
    assert min(counts) == 2
    assert sum(counts) < 110


def test_guidance_counts_in_full_only_once_there_are_enough_answers(make):
    teacher = Postbox(advice)
    learner = make(teacher=teacher, replay_size=100, trusted_after=6)
    guide, shares = learner.guide, []
    for step in range(6):
        learner.collect()
        teacher.due = teacher.written[-3:] if step else []
        shares.append(guide.awag_weight / guide.settings.awag.weight_at(3 * (step + 1)))
    assert shares == pytest.approx([0, 0, 0.25, 1, 1, 1])


def half_taught(learner):
    """A fixed batch, with rubbish in the rows that have no answer, and fixed noise."""
    for _ in range(3):
        learner.collect()
    batch = learner.guide.sample(8, learner.random)
    batch["taught"][:] = column(1, 0, 1, 1, 0, 1, 0, 1)
    batch["teacher_action"][:] = 1.8 * torch.rand(8, 2) - 0.9
    batch["bonus"][:], batch["terminated"][::3] = torch.randn(8, 1), 1
    noise = torch.randn(8, 2)
    learner.guide.sample, learner.noise_like = lambda *_: batch, lambda _: noise
    return batch, noise


def papers_guidance(advantage, log_likelihood, mask, awag):
    chosen = (advantage > 0) & (mask > 0)
    assert 0 < chosen.sum() < mask.sum()
    weights = (advantage / awag.temperature).exp().clamp(max=awag.max_weight).detach()
    return -(weights * log_likelihood)[chosen].mean()


def test_guided_sacs_gradients_equal_autograds_on_the_papers_losses(make, monkeypatch):
    sac = make(teacher=Postbox(advice))
    batch, noise = half_taught(sac)
    for optimiser in (sac.critic_optimiser, sac.actor_optimiser):
        optimiser.param_groups[0]["lr"] = 0.0
    monkeypatch.setattr(gaussian, "noise_like", lambda *_: noise)
    temperature, guidance = sac.temperature.value(), sac.guide.settings

    def values(features, action):
        rows = torch.cat([features, action], dim=1)
        weights, biases = sac.critics.weights, sac.critics.biases
        return (rows @ weights[0] + biases[0]).relu() @ weights[1] + biases[1]

    def drawn(features):
        network = sac.policy.network
        mean, log_std = network.head(network.encoder.layers(features)).chunk(2, dim=1)
        density = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
        action = (mean + log_std.exp() * noise).tanh()
        return action, mean.tanh(), lambda a: density.log_prob(a).sum(dim=1, keepdim=True)

    action, _, likelihood = drawn(batch["next_actor_input"])
    onward = values(batch["next_critic_input"], action).amin(0) - temperature * likelihood(action)
    target = 1 + batch["bonus"] + sac.settings.discount * (1 - batch["terminated"]) * onward
    state, mask, advised = batch["critic_input"], batch["taught"], batch["teacher_action"]
    replayed, taught = values(state, batch["action"]), values(state, advised)
    margin = mask * (taught - replayed.detach() - guidance.vmr.margin) ** 2
    rows = 0.5 * (replayed - target.detach()) ** 2 + guidance.vmr.weight * margin
    action, usual, likelihood = drawn(batch["actor_input"])
    advantage = taught.amin(0) - values(state, usual).amin(0)
    loss = (temperature * likelihood(action) - values(state, action).amin(0)).mean()
    extra = papers_guidance(advantage, likelihood(advised), mask, guidance.awag)
    critics, actor = list(sac.critics.parameters()), list(sac.actor.parameters())
    expected = torch.autograd.grad(rows.mean(dim=1).sum(), critics)
    expected += torch.autograd.grad(loss + sac.guide.awag_weight * extra, actor)
    sac.update(0)
    torch.testing.assert_close([w.grad for w in critics + actor], list(expected))


def test_drqs_losses_are_the_papers(make):
    drq = make("drq", teacher=Postbox(advice))
    batch, noise = half_taught(drq)
    chosen, values = drq.settings, drq.critics.values
    mask, advised = batch["taught"], batch["teacher_action"]

    def seen(prefix):
        """Through the policy's own forward pass, which is what evaluation runs."""
        features = features_in(batch, prefix)
        mean, _ = drq.actor(features, mask[:, :0])
        code = drq.encoder.convolutions(features["image"]).flatten(1)
        action = (mean + (drq.std * noise).clamp(-0.3, 0.3)).clamp(-1, 1)
        return drq.critics.state(code, batch[f"{prefix}critic_input"]), mean, action

    following, _, action = seen("next_")
    onward = chosen.discount * (1 - batch["terminated"]) * values(following, action).amin(0)
    state, mean, action = seen("")
    replayed, taught = values(state, batch["action"]), values(state, advised)
    rows = 0.5 * (replayed - 1 - batch["bonus"] - onward) ** 2
    rows += chosen.vmr.weight * mask * (taught - replayed - chosen.vmr.margin) ** 2
    torch.testing.assert_close(drq.critic_loss(batch, state)[0], rows.mean(dim=1).sum())

    likelihood = Normal(mean, drq.std).log_prob(advised).sum(dim=1, keepdim=True)
    advantage, own = taught.amin(0) - values(state, mean).amin(0), values(state, action)
    loss = -2.5 / own[0].abs().mean() * own.amin(0).mean()
    loss += drq.guide.awag_weight * papers_guidance(advantage, likelihood, mask, chosen.awag)
    torch.testing.assert_close(drq.actor_loss(batch, state, mean), loss)


@pytest.mark.parametrize("name", EXPERIMENTS)
@pytest.mark.parametrize("switch", ["vmr", "awag"])
def test_each_loss_is_a_switch(make, name, switch):
    def after_an_update(teacher, **changes):
        learner = make(name, teacher=teacher, **changes)
        half_taught(learner)
        learner.update(0)
        return learner

    plain = after_an_update(None)
    other = "awag" if switch == "vmr" else "vmr"
    off = {
        k: getattr(plain.settings, k).model_copy(update={"enabled": False}) for k in (other, switch)
    }
    neither = after_an_update(Postbox(advice), **off)
    for part in ("policy", "critics"):
        assert_identical(plain.state_dict()[part], neither.state_dict()[part])
    one = after_an_update(Postbox(advice), **{other: off[other]})
    pairs = zip(one.critics.parameters(), plain.critics.parameters(), strict=True)
    assert all(torch.equal(a.grad, b.grad) for a, b in pairs) == (switch == "awag")
    # Adam's first step takes only signs, so the margin need not have reached the actor yet.
    assert switch == "vmr" or not torch.equal(
        *(x.policy.network.head.weight.grad for x in (one, plain))
    )


def test_images_survive_replay_as_bytes():
    first, second = (Replay(3, {"seen": 1, "image": (1, 2, 2), "action": 1}, CPU) for _ in range(2))
    image = torch.arange(244, 256).view(3, 1, 2, 2) * 0.003921569
    rows = {"seen": column(-7, 300, 9), "image": image, "action": column(1, 2, 3)}
    for _ in range(2):
        first.add(rows, torch.tensor([True, False, True]))
    assert first.state_dict()["image"].dtype == torch.uint8
    second.load_state_dict(first.state_dict())
    expected = {name: value[[2, 2, 0]] for name, value in rows.items()}
    torch.testing.assert_close(second.rows(torch.arange(3)), expected)
    with pytest.raises(InputError, match=r"scaled to 0\.\.1"):
        first.add(rows | {"image": 255 * image}, torch.ones(3, dtype=torch.bool))


def test_augmentation_moves_every_layer_of_a_image_alike():
    image = torch.arange(9.0).view(1, 1, 3, 3).repeat(1, 2, 1, 1)
    moved = shifted(image, torch.tensor([[1, -1]]))
    assert moved[0].tolist() == [[[1, 2, 2], [1, 2, 2], [4, 5, 5]]] * 2
    torch.testing.assert_close(turned(image, torch.tensor([math.pi / 2])), image.rot90(1, (2, 3)))
    random = torch.Generator().manual_seed(0)
    batches = [augmented(image.repeat(20, 1, 1, 1), 1, 10, random) for _ in range(10)]
    assert {torch.equal(batch, batch.round()) for batch in batches} == {True, False}
    assert all(len(batch.unique(dim=0)) > 4 for batch in batches)
