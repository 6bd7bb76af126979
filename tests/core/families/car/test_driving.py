"""Driving through the command: training, resuming, exporting, and scoring on users' files."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from helpers import CPU, TINY_DRIVING, assert_identical, realward, result_of, shared, task_of
from opendrive_text import crossroads, document, road
from realward.artifacts import checkpoints, sources
from realward.experiment.keys import Keys
from realward_sim.driving.expert import Expert
from realward_sim.driving.handover import command_tensor

TRAIN = ["experiment=carl", *TINY_DRIVING, "threads=1", "algo.num_envs=8", "eval_episodes=2"]
EXPERT = ["eval", "policy=expert", "threads=1", "task.vehicles=3", "task.pedestrians=1"]
FOLDER = Path("cartes, [é] (2)")


def route(name, town, *places):
    """`places` are in the map's frame. A route file has CARLA's, with y negated."""
    points = "".join(f'<waypoint x="{x}" y="{-y}" z="0"/>' for x, y in places)
    return f'<route id="{name}" town="{town}">{points}</route>'


def routes_file(*routes):
    path = FOLDER / "it's=routes.xml"
    path.write_text(f"<routes>{''.join(routes)}</routes>")
    return f"task.routes={path}"


@pytest.fixture
def maps():
    FOLDER.mkdir()
    (FOLDER / "Street_Opt.xodr").write_text(document(road("1")))
    (FOLDER / "Cross.XODR").write_text(crossroads())
    return f"task.map={FOLDER}"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("carl") / "run"
    assert realward("train", *TRAIN, "steps=192", "checkpoint_every=64", f"out={folder}") == 0
    return folder


def test_a_resumed_run_is_bit_identical(run):
    shutil.copytree(run, "broken")
    Path("broken/result.json").unlink()
    checkpoints.in_run(Path("broken"))[-1].unlink()
    assert realward("train", "resume=broken") == 0
    assert_identical(*(checkpoints.load(checkpoints.in_run(r)[-1]) for r in (run, Path("broken"))))


def test_an_export_drives_as_its_run_did(run):
    assert realward("export", f"policy={run}", "out=bundle") == 0
    assert realward("eval", "policy=bundle", "out=scored") == 0
    assert result_of("scored")["metrics"]["routes"] == 2
    env = task_of(*TRAIN, "task.vehicles=30").make_env(32, seed=1)
    observation, commands = env.reset(), []
    for name in (run, "bundle"):
        controller = sources.open_policy(Keys.parse([f"policy={name}"])).controller(env.spec, CPU)
        controller.start(32)
        commands.append([command_tensor(controller.act(observation)) for _ in range(2)])
    assert commands[0][1].std(dim=0).min() > 1e-3
    torch.testing.assert_close(*commands, atol=1e-4, rtol=0)


def test_routes_on_a_folder_of_maps_are_scored_and_the_others_counted(maps):
    routes = routes_file(
        route(4, "Street", (5, -2), (65.5, -2)),
        route(5, "Elsewhere", (0, 0), (9, 9)),
        route(6, "Cross", (-40, -2), (2, 40)),
    )
    assert realward(*EXPERT, maps, routes, "task.rules=2.1", "out=scored") == 0
    metrics = result_of("scored")["metrics"]
    assert (metrics["routes"], metrics["routes_skipped"]) == (2, 1)
    assert metrics["route_completion"] == 100
    records = json.loads(Path("scored/results.json").read_text())["_checkpoint"]["records"]
    assert [r["route_id"].split("_")[1] for r in records] == ["4", "6"]
    assert records[0]["meta"]["route_length"] == 60
    assert "data:video/mp4" in Path("scored/report.html").read_text()


@pytest.mark.parametrize("rules", ["1.0", "2.1"])
def test_score_finds_the_same_figure_in_the_results_file(rules, maps, monkeypatch):
    def blind(self, observation, act=Expert.act):
        hidden = {name: observation[name] * False for name in ("actors_mask", "signals")}
        return act(self, observation | hidden)

    monkeypatch.setattr(Expert, "act", blind)
    words = [f"{maps}/Cross.XODR", "episodes=8", "task.route_length=80", f"task.rules={rules}"]
    assert realward(*EXPERT, *words, "out=scored") == 0
    assert realward("score", "results=scored/results.json", f"rules={rules}", "out=again") == 0
    first, second = (result_of(folder)["metrics"] for folder in ("scored", "again"))
    assert first["red_light_per_km"] > 0
    assert second["driving_score"] == pytest.approx(first["driving_score"], abs=0.01)
    assert first["driving_score"] < 90


def for_a_route_file(words):
    """Without the keys that draw routes, which would be refused."""
    drawing = ("task.towns=", "task.routes_per_town=", "task.route_length=")
    return [word for word in words if not word.startswith(drawing)]


def test_training_on_a_route_file(maps):
    routes = routes_file(route(0, "Street", (5, -2), (25.5, -2)))
    assert realward("train", *for_a_route_file(TRAIN), maps, routes, "steps=1", "out=run") == 0
    records = json.loads(Path("run/results.json").read_text())["_checkpoint"]["records"]
    assert {record["meta"]["route_length"] for record in records} == {20}


@pytest.mark.parametrize("verb", [EXPERT, ["train", *TRAIN, "steps=1"]])
def test_bad_maps_and_routes_are_named_and_write_nothing(verb, maps, refused):
    Path("empty").mkdir()
    Path("cut.xodr").write_text(crossroads()[:900])
    Path("tiny.xodr").write_text(document(road("1", length=8)))
    for name, message in [
        ("nowhere.xodr", "no such file"),
        ("empty", "no .xodr file"),
        ("cut.xodr", "line"),
        ("tiny.xodr", "20 m"),
    ]:
        found = refused(*verb, f"task.map={name}", "out=out")
        assert message in found
        assert Path(name).stem in found
    verb = for_a_route_file(verb)
    for entry, message in [
        (route(7, "Street", (5, -2), (50, 300)), 'id="7"'),
        (route(7, "Town12", (5, -2), (50, -2)), "routes for Town12"),
    ]:
        assert message in refused(*verb, maps, routes_file(entry), "out=out")
    assert "add task.map" in refused(*verb, routes_file(), "out=out")
    assert "absent.xml" in refused(*verb, maps, "task.routes=absent.xml", "out=out")
    assert not list(Path("out").glob("*"))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("task.rules=3.0", "task.rules"),
        ("task.vehicles=-1", "task.vehicles"),
        ("task.traffic_radius=50", "task.traffic_radius"),
        ("task.hazards.cut_in=0", "task.hazards.cut_in"),
        ("task.rate_hz=20", "robot.delay"),
        ("task.routes_per_town=10000", "20,000 km"),
        ("episodes=10000", "5,000 km"),
        ("sim=mujoco", "warp or carla"),
        ("robot=go2", "robot=car"),
    ],
)
def test_bad_settings_are_named(override, message, refused):
    assert message in refused("eval", "policy=expert", override)


def test_the_expert_drives_each_small_sample_map():
    folder = shared("driving/maps/other")
    task = task_of(
        "experiment=carl", f"task.map={folder}", "task.route_length=100", "task.vehicles=4"
    )
    files = list(folder.glob("*.xodr"))
    drives = task.drive(task.trips.for_scoring(len(files), 0), Expert(task.car), 0)
    assert {drive.trip.road_map.name for drive in drives} == {file.stem for file in files}
    assert [drive.record.completion for drive in drives] == [100] * len(files)
    assert not any(drive.record.outside_lanes for drive in drives)
