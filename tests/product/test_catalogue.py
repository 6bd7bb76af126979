"""Every experiment and pretrained bundle, as the catalogue finds them."""

import pytest

import scaled_down
import seeded_runs
from helpers import pretrained, realward, result_of
from realward.experiment import catalogue
from realward_hardware.manifest import Manifest

# What an experiment leaves to its user.
CHOICES = {
    "gym": ["task.id=Pendulum-v1"],
    "isaaclab": ["task.id=StandIn-Go2-v0"],
    "legged_gym": ["task.id=slider"],
    "quadruped": ["robot.model=go2"],
}
NOT_DRAWN = ("gym", "isaaclab", "legged_gym")


@pytest.mark.parametrize("name", catalogue.options("experiment"))
def test_every_experiment_trains_as_recorded(name, store, request):
    if name == "isaaclab":
        request.getfixturevalue("isaac_events")
    folder = scaled_down.run(["train", f"experiment={name}", *CHOICES.get(name, [])], store)
    result = result_of(folder)
    metrics = result["metrics"]
    assert metrics["env_steps"] > 0
    if metrics.get("route_completion") == 0:  # a car that has not moved has no rates per km
        metrics = {key: value for key, value in metrics.items() if not key.endswith("_per_km")}
    assert None not in metrics.values()
    picture = "image/png" if result["config"]["task"]["kind"] in NOT_DRAWN else "video/mp4"
    assert f"data:{picture}" in (folder / "report.html").read_text()
    if name not in seeded_runs.UNREPEATABLE:
        if request.config.getoption("record_seeded_runs"):
            seeded_runs.record(name, folder)
        seeded_runs.assert_as_recorded(name, folder)


@pytest.mark.usefixtures("whole_pictures")
@pytest.mark.parametrize("name", catalogue.pretrained())
def test_every_pretrained_bundle_does_its_job(name, store):
    """A robot's passes its rehearsal. Traffic has no twin, and drives around the expert."""
    if Manifest.read(pretrained(name)).robot:
        assert result_of(scaled_down.run(["rehearse", f"policy={name}"], store))["failures"] == []
    else:
        metrics = result_of(scaled_down.run(["eval", f"policy={name}"], store))["metrics"]
        assert metrics["displacement_best_of_6"] < metrics["displacement_constant_velocity"]


@pytest.mark.slow
@pytest.mark.usefixtures("whole_pictures")
@pytest.mark.parametrize("name", ["go2", "so101"])
def test_the_readmes_rehearsals_pass_at_full_size(name):
    """The arm's scaled-down one has too few episodes to hold it to its pass marks."""
    assert realward("rehearse", f"policy={name}", "out=whole") == 0
