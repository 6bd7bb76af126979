"""The cases of the model's migration that no released fixture has."""

import pytest
import torch

from realward.artifacts.migrations import StoredConfig, migrate_model


@pytest.mark.parametrize(
    ("algo", "symmetric"),
    [
        ({"kind": "ppo", "distribution": "gaussian"}, True),
        ({"kind": "td3"}, True),
        ({"kind": "ppo", "distribution": "beta"}, False),
        ({"kind": "sac", "initial_temperature": 1.0}, False),
        ({"kind": "srl", "initial_temperature": 1.0}, False),
    ],
)
def test_symmetry_stays_off_where_the_release_ignored_it(algo, symmetric):
    config = StoredConfig({"algo": algo, "features": {"symmetric": True}})
    migrate_model.config_to_v2(config)
    assert config.get("features.symmetric") is symmetric


def test_td3s_replayed_images_come_out_of_its_rows():
    """A row was: speed, two pixels, critic input, action, reward, end, and the next inputs."""
    actor = {"speed": {}, "map": {}, "dropped": None}
    config = {"model": {"kind": "raster", "picture": [1, 1, 2]}, "features": {"actor": actor}}
    row = torch.tensor([[3, 0.2, 0.4, 4, 5, 6, 0, 7, 0.6, 0.8, 8]])
    interaction = {"actor_input": row[:, :3], "critic_input": row[:, 3:4]}
    learner = {"interaction": interaction, "replay": {"rows": row}}
    migrate_model.checkpoint_to_v2({"learner": learner}, StoredConfig(config))
    assert {name: value.tolist() for name, value in learner["replay"].items()} == {
        "rows": [[3, 4, 5, 6, 0, 7, 8]],
        "actor_input/map": [[[[51, 102]]]],
        "next_actor_input/map": [[[[153, 204]]]],
    }


def test_each_worker_keeps_its_own_recurrent_state():
    def worker(value):
        companion = {"hidden": torch.full((1, 2), value)}
        return {"interaction": {"actor_input": torch.zeros(1, 3)}, "companion": companion}

    first, second = worker(1.0) | {"policy": {}}, worker(2.0)
    first["companion"]["log_std"] = torch.zeros(1)
    migrate_model.checkpoint_to_v2({"learner": first, "workers": [second]}, StoredConfig({}))
    assert [w["interaction"]["hidden"].tolist() for w in (first, second)] == [[[1, 1]], [[2, 2]]]
    assert list(second) == ["interaction"]
