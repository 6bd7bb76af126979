import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from realward_hardware.channels import Channel
from realward_hardware.chunks import ChunkPlayer, PolicyPlayer
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest

RATE = 100.0
X = Channel("x", (1,))


def chunk(*values):
    return {"x": np.array(values, np.float32)[:, None]}


def played(player, *ticks):
    commands = [player.command(tick / RATE) for tick in ticks]
    return [command and command["x"].item() for command in commands]


def test_a_late_chunk_loses_its_expired_steps_and_then_runs_dry():
    player = ChunkPlayer([X], RATE)
    assert played(player, 0) == [None]
    assert player.add(chunk(1, 2, 3, 4), observed_at=0.10, now=0.12)
    assert player.remaining(0.12) == 2
    assert played(player, 12, 13, 14, 15) == [3, 4, None, None]
    assert played(player, 9) == [None]  # a clock that ran backwards


def test_a_join_equals_hand_worked_numbers():
    player = ChunkPlayer([X], RATE, blend_steps=3)
    player.add(chunk(0, 0, 0, 4, 8), 0.0, 0.0)
    player.add(chunk(99, 20, 20, 20, 20), 0.02, 0.03)
    # A quarter, a half and three quarters of the way; the old chunk's last step stands in for more.
    assert played(player, 3, 4, 5, 6, 7) == [8, 14, 17, 20, None]


def test_nothing_is_blended_from_a_chunk_that_ran_dry():
    player = ChunkPlayer([X], RATE)
    player.add(chunk(9, 9), 0.0, 0.0)
    player.add(chunk(1, 1), 0.02, 0.02)
    assert played(player, 2) == [1]


@pytest.mark.parametrize(
    ("bad", "stamp", "cause"),
    [
        (chunk(1, np.nan), 0.01, "NaN"),
        ({"x": np.zeros((3, 2))}, 0.01, r"not \(steps, 1\)"),
        ({"x": np.zeros((0, 1))}, 0.01, r"not \(steps, 1\)"),
        ({"y": np.zeros((3, 1))}, 0.01, "no array of numbers for x"),
        (chunk(1, 1), 5.0, "stamped"),
        (chunk(1, 1), np.nan, "stamped"),
    ],
)
def test_a_bad_chunk_is_refused_and_changes_nothing(bad, stamp, cause):
    player = ChunkPlayer([X], RATE)
    player.add(chunk(5, 6, 7), 0.0, 0.0)
    with pytest.raises(InputError, match=cause):
        player.add(bad, stamp, 0.01)
    assert played(player, 1, 2) == [6, 7]


# Per tick: nothing, or a chunk's age in ticks and its values.
ARRIVALS = st.lists(
    st.none() | st.tuples(st.integers(0, 8), st.lists(st.integers(-9, 9), min_size=1, max_size=8)),
    max_size=30,
)


@given(ARRIVALS, st.integers(0, 4), st.floats(0, 1e6), st.randoms())
def test_any_arrivals_play_the_newest_live_chunk(arrivals, blend, epoch, random):
    player, stamp, values = ChunkPlayer([X], RATE, blend), -99, []
    joined, offered = -99, []
    for tick, arrival in enumerate([*arrivals, *[None] * 9]):
        now = epoch + (tick + random.uniform(0, 0.7)) / RATE
        if arrival:
            age, new = arrival
            wanted = tick - age > stamp and age < len(new)
            assert player.add(chunk(*new), epoch + (tick - age) / RATE, now) == wanted
            if wanted:
                stamp, values, joined = tick - age, new, tick
                offered += new[age:]  # never an expired step
        command = player.command(now)
        if tick - stamp >= len(values):
            assert command is None
            offered = []
        elif tick - joined >= blend:
            assert command["x"].item() == values[tick - stamp]
        else:
            assert min(offered) <= command["x"].item() <= max(offered)
    assert command is None


@given(st.integers(0, 9), st.integers(-50, 50), st.integers(0, 5))
def test_a_join_spreads_a_jump_evenly(blend, jump, latency):
    player = ChunkPlayer([X], RATE, blend)
    player.add(chunk(*[0] * 30), 0.0, 0.0)
    player.add(chunk(*[jump] * 30), 0.01, (1 + latency) / RATE)
    values = [0, *played(player, *range(1 + latency, 30))]
    assert np.abs(np.diff(values)).max() == pytest.approx(abs(jump) / (blend + 1), abs=1e-4)


@given(st.lists(st.floats(-0.2, 0.7), min_size=8, max_size=8))
def test_jitter_neither_skips_nor_repeats_a_step(jitter):
    player = ChunkPlayer([X], RATE)
    player.add(chunk(*range(9)), 0.0, 0.0)
    assert played(player, *(np.arange(1, 9) + jitter)) == list(range(1, 9))


def decisions_and_commands(observations, ticks, chunk_steps=15):
    """A policy that answers an observation made at tick t with t, t + 1, ..."""
    output = Channel("x", (chunk_steps, 1) if chunk_steps else (1,))
    chunked = {"chunk_steps": chunk_steps, "decision_steps": 10} if chunk_steps else {}
    decisions = []

    def policy(inputs):
        decisions.append(inputs["tick"])
        return {"x": (inputs["tick"] + np.arange(output.size)).reshape(output.shape)}

    player = PolicyPlayer(Manifest(None, None, RATE, (), (output,), 0, **chunked), policy)
    commands = []
    for tick in range(ticks):
        seen = max(t for t in observations if t <= tick)
        command = player.step({"tick": seen}, seen / RATE, tick / RATE)
        commands.append(command and command["x"].item())
    return decisions, commands


@pytest.mark.parametrize("every", range(1, 16))
def test_observations_at_any_rate_that_a_chunk_covers_never_run_dry(every):
    decisions, commands = decisions_and_commands(range(0, 100, every), 100)
    assert commands == pytest.approx(list(range(100)), abs=1)
    assert np.abs(np.diff(decisions) - 10).max() <= every / 2


def test_when_observations_stop_the_chunk_ends_and_is_not_made_again():
    decisions, commands = decisions_and_commands([0, 10], 40)
    assert decisions == [0, 10]
    assert commands == [*range(25), *[None] * 15]


@pytest.mark.parametrize(("blend_steps", "expected"), [(0, [0, 6, 6]), (2, [0, 2, 4])])
def test_a_bundle_says_how_long_its_joins_are(blend_steps, expected):
    sizes = {"chunk_steps": 4, "decision_steps": 2, "blend_steps": blend_steps}
    manifest = Manifest(None, None, RATE, (), (Channel("x", (4, 1)),), 0, **sizes)
    player = PolicyPlayer(manifest, lambda inputs: chunk(*[inputs["level"]] * 4))
    moments = [(0, 0.0, 0.0), (6, 0.02, 0.02), (6, 0.02, 0.03)]
    assert [player.step({"level": v}, *times)["x"].item() for v, *times in moments] == expected


def test_an_ordinary_policy_runs_on_every_tick():
    decisions, commands = decisions_and_commands([0, 2], 4, chunk_steps=0)
    assert decisions == commands == [0, 0, 2, 2]
