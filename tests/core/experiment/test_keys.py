"""Python values reach the composed config unchanged."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from realward.experiment import composition
from realward.experiment.keys import Keys
from realward_hardware.errors import InputError

AWKWARD = st.text(st.sampled_from(list("aé ,[](){}$=:'\"\\#*~+1\n")), min_size=1, max_size=12)


@settings(max_examples=25)
@given(AWKWARD | st.sampled_from(["null", "True", "1e3", "nan", "${seed}", "'a'"]))
def test_text_stays_text(text):
    keys = Keys.of({"policy": text, "propellers": text, "extra": {"list": [text]}})
    config = composition.compose("export", Keys.parse(keys.words))
    assert (config["policy"], config["propellers"], config["extra"]["list"]) == (text, text, [text])
    assert keys.text("policy") == text


def test_python_values_give_what_the_words_give():
    words = "algo=td3 algo.batch_size=64 robot.delay=[0,0.02] seed=3 out=a/b init=null device=cpu"
    words += " algo.normalise=true nan_guard.rate=1e-7 +features.actor.mine={term:channel}"
    values = {
        **{"algo": "td3", "algo.batch_size": 64, "algo.normalise": True},
        **{"robot": {"delay": np.array([0, 0.02])}, "nan_guard": {"rate": 1e-7}},
        **{"seed": np.int64(3), "out": Path("a/b"), "init": None, "device": torch.device("cpu")},
        "features": {"actor": {"mine": {"term": "channel"}}},
    }
    expected = composition.compose("train", Keys.parse(words.split()))
    assert composition.compose("train", Keys.of(values)) == expected


def test_the_users_keys_lie_between_a_workflows_defaults_and_its_values():
    keys = Keys.parse(["seed=1", "steps=1"]).with_defaults({"seed": 2, "threads": 2})
    config = composition.compose("train", keys.with_values({"steps": 3}))
    assert (config["seed"], config["threads"], config["steps"]) == (1, 2, 3)


def test_moved_takes_a_list():
    assert Keys.of({"moved": ["a b", Path("c")]}).texts("moved") == ["a b", "c"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"seed": object()}, "seed cannot take"),
        ({"out": 3}, "text or a path"),
        ({"seed=1 steps": 2}, "is not a key"),
    ],
)
def test_what_is_no_key_or_value_is_named(values, message):
    with pytest.raises(InputError, match=message):
        Keys.of(values)


def test_an_empty_dict_adds_a_term_that_has_no_options():
    keys = Keys.of({"task": {"terminations": {"mine": {}}}, "algo": {}})
    assert composition.compose("train", keys)["task"]["terminations"]["mine"] == {}
