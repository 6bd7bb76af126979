"""The car's rehearsal in lockstep."""

from pathlib import Path

from car_helpers import bend_map
from helpers import realward, result_of

BRIEF = ["policy=carl", "mission.episodes=1", "mission.route_length=40"]
ALONE = ["mission.vehicles=0", "mission.pedestrians=0", "mission.hazards=false"]


def test_a_drive_by_lidar_on_a_users_map_is_recorded_and_replays():
    Path("my bend, é.xodr").write_text(bend_map())
    words = [*BRIEF, *ALONE, "mission.map=my bend, é.xodr", "record=true"]
    assert realward("rehearse", *words, "out=drive") == 0
    metrics = result_of("drive")["metrics"]
    assert (metrics["route_completion"], metrics["stops"]) == (100, 0)
    realward("rehearse", "policy=carl", "log=drive/recording.mcap", "out=replay")
    assert result_of("replay")["metrics"]["output_error"] < 1e-4


def test_a_stop_by_the_supervisor_fails_and_costs_the_rest_of_the_route():
    words = [*BRIEF, *ALONE, "mission.obstacles=boxes", "twin.noise.position=0.2"]
    assert realward("rehearse", *words, "mission.limits.max_route_error=0.65", "out=out") == 1
    stop, floor, score = result_of("out")["failures"]
    assert "below the pass mark of 50" in floor
    assert "from the route" in stop
    assert "below the training simulator's" in score


def test_bad_input_is_named_by_the_missions_own_keys(refused):
    assert "mission.map=nowhere" in refused("rehearse", "policy=carl", "mission.map=nowhere")
    assert "mission.vehicles=-1" in refused("rehearse", "policy=carl", "mission.vehicles=-1")
    assert "braking is 9" in refused("rehearse", *BRIEF, "mission.limits.braking=9")
