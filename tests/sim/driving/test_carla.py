"""CARLA through its workers. Tests with the `anywhere` fixture also run against a live server."""

import json
import math
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import av
import pytest
import torch

from helpers import realward, result_of, task_of
from realward_hardware.errors import CheckError, InputError
from realward_sim.driving.expert import Expert

pytest.importorskip("carla")

from carla_stand_in.scene import LIVE, route_xml, spot, stand_in_path, write_town
from carla_stand_in.server import StandInServer
from realward_sim.driving.carla import launcher
from realward_sim.driving.carla.episode import Episode
from realward_sim.driving.carla.jobs import for_training
from realward_sim.driving.carla.link import Link
from realward_sim.driving.carla.server import open_servers

BASE = ["experiment=carl", "sim=carla"]
EMPTY = ["task.vehicles=0", "task.pedestrians=0"]
DRIVING = 30  # a tick that comes after loading and settling


@pytest.fixture(autouse=True)
def _no_installation(monkeypatch):
    monkeypatch.delenv("CARLA_ROOT", raising=False)


@pytest.fixture
def stand_in(monkeypatch):
    servers = []

    def start(**options):
        monkeypatch.setenv("PYTHONPATH", stand_in_path())
        servers.append(StandInServer(**options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def anywhere(stand_in):
    return os.environ.get(LIVE) or stand_in().address


def attached(*servers):
    return f"sim.servers={[getattr(server, 'address', server) for server in servers]}"


class Steady:
    """Follows the route, and heeds nothing. `watch` is called with each step's observation."""

    def __init__(self, acceleration=2.5, watch=None):
        self.acceleration, self.watch, self.calls = acceleration, watch, 0

    def start(self, num_envs): ...

    def forget(self, worlds): ...

    def act(self, observation):
        self.calls += 1
        if self.watch and self.calls > 1:  # the first call is the probe that tells policies apart
            self.watch(self.calls - 1, observation)
        x, y = observation["route"][:, 3, :2].unbind(1)
        angle = torch.atan(2 * 2.86 * y / (x * x + y * y + 1e-6))[:, None]
        return {"acceleration": torch.full_like(angle, self.acceleration), "steering_angle": angle}


def evaluate(words, controller=None, out="out"):
    task = task_of(*BASE, *words)
    task.output_folder = Path(out)
    task.output_folder.mkdir()
    return task.evaluate(controller or Steady(), task.default_episodes or 1, seed=0)


def failures(out="out"):
    return json.loads(Path(out, "carla/simulator_failures.json").read_text())


def records(out="out"):
    return json.loads(Path(out, "results.json").read_text())["_checkpoint"]["records"]


def images(path):
    with av.open(str(path)) as video:
        return [frame.to_image() for frame in video.decode(video=0)]


def until(condition):
    for _ in range(1500):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("it never happened")


def test_the_expert_drives_a_generated_town_in_traffic(anywhere):
    words = [attached(anywhere), "task.route_length=60", "task.vehicles=8", "task.pedestrians=0"]
    task = task_of(*BASE, *words)
    found = task.evaluate(Expert(task._conditions.car), 1, seed=0)
    assert (found.metrics["driving_score"], found.metrics["simulator_failures"]) == (100, 0)
    assert 6 <= found.metrics["vehicles_nearby"] <= 8
    assert any("skipped: cut_in, hard_brake" in note for note in found.notes)


def test_training_then_evaluation_by_the_command(anywhere, tmp_path, refused):
    words = [*write_town(tmp_path, route_xml(0, 4)), *EMPTY, "task.episode_seconds=0.5"]
    learner = ["algo.num_envs=1", "algo.rollout_steps=8", "algo.minibatches=1", "steps=16"]
    assert (
        realward("train", *BASE, attached(anywhere), *words, *learner, "eval_episodes=1", "out=run")
        == 0
    )
    metrics = result_of("run")["metrics"]
    assert (metrics["env_steps"], metrics["nan_resets"], metrics["routes"]) == (16, 0, 1)
    assert anywhere not in Path("run/config.yaml").read_text()
    assert "sim=carla needs a server" in refused("eval", "policy=run")
    assert realward("eval", "policy=run", f"sim.servers={anywhere}", "out=scored") == 0
    assert Path("scored/carla/route-0.json").exists()
    assert realward("score", "results=scored/results.json", "rules=1.0", "out=again") == 0
    scores = [result_of(out)["metrics"]["driving_score"] for out in ("scored", "again")]
    assert scores[0] == pytest.approx(scores[1])


def test_a_killed_client_costs_a_retry_and_the_video_has_every_step(
    anywhere, tmp_path, monkeypatch
):
    links, create = [], Link.__init__
    monkeypatch.setattr(Link, "__init__", lambda link, *a: links.append(link) or create(link, *a))
    driver = Steady(watch=lambda step, _: step == 5 and links[0]._process.kill())
    words = [*write_town(tmp_path, route_xml(0, 15)), *EMPTY, attached(anywhere)]
    found = evaluate([*words, "sim.video=true", "sim.video_size=[32,16]"], driver)
    assert (found.metrics["driving_score"], found.metrics["simulator_failures"]) == (100, 1)
    assert [(failure["route"], failure["seconds"]) for failure in failures()] == [("0", 0.4)]
    steps = round(10 * records()[0]["meta"]["duration_game"])
    assert [image.size for image in images("out/carla/route-0.avi")] == [(32, 16)] * steps


def test_a_background_vehicle_takes_commands_and_is_given_back(anywhere, tmp_path):
    words = [*write_town(tmp_path, route_xml(0, 30)), "task.vehicles=1", "task.pedestrians=2"]
    conditions = task_of(*BASE, *words, attached(anywhere))._conditions
    (server,) = open_servers(conditions.sim)
    try:
        episode = Episode(server, next(for_training(conditions.driving, [], 0, 1)[0]), conditions)
        start = episode.frame.bodies
        (other,) = {key for key, b in start.items() if not b.is_pedestrian} - {episode.frame.ego_id}
        speeds = []
        for traffic in ({other: (-6.0, 0.0)}, {}):
            for _ in range(25):
                episode.drive_on((-1.0, 0.0), traffic)
            speeds.append(
                math.hypot(episode.frame.bodies[other].vx, episode.frame.bodies[other].vy)
            )
    finally:
        server.close()
    assert speeds[0] < 0.1 and speeds[1] > 1
    people = [(b, episode.frame.bodies[key]) for key, b in start.items() if b.is_pedestrian]
    assert len(people) == 2 and all(math.hypot(a.x - b.x, a.y - b.y) > 2 for a, b in people)


def test_learned_traffic_takes_over_the_servers_vehicles(anywhere, tmp_path, monkeypatch):
    commanded, drive_on = [], Episode.drive_on
    monkeypatch.setattr(
        Episode, "drive_on", lambda *given: commanded.append(given[2]) or drive_on(*given)
    )
    words = [*write_town(tmp_path, route_xml(0, 130)), "task.vehicles=20", "task.pedestrians=0"]
    words += ["task.traffic=traffic_imitation", attached(anywhere)]
    found = evaluate(words, Expert(task_of(*BASE, *words)._conditions.car)).metrics
    assert not any(commanded[:25])  # while the traffic settles
    assert max(map(len, commanded)) in (1, 2)
    assert found["traffic_progress_m"] > 30  # round a bend, which they would leave without steering
    assert found["traffic_offroad_rate"] == found["traffic_collisions_per_km"] == 0
    driver = Expert(task_of(*BASE, *words)._conditions.car)
    assert evaluate([*words, "sim.resume=out"], driver, out="again").metrics == found


def test_signals_sensors_weather_and_clean_up(stand_in, tmp_path):
    weathers = (
        '<weathers><weather route_percentage="0" precipitation="0"/>'
        '<weather route_percentage="100" precipitation="80"/></weathers>'
        '<scenarios><scenario name="a" type="ControlLoss"/></scenarios>'
    )
    routes = route_xml(0, 70, extra=weathers), route_xml(1, 20, town="Town99")
    faults = {("tick", 12): "hit vehicle.audi.tt", ("tick", 60): "hit static.sidewalk"}
    faults |= {("tick", 70): "hit walker.pedestrian.0001", ("tick", 40): "drop"}
    server = stand_in(
        faults=faults,
        towns={"Bend": str(tmp_path / "Bend.xodr")},
        lights=[[*spot(115), "Green"], [*spot(130), "Red"], [*spot(140, lane=1), "Red"]],
        signs=[spot(150)],
    )
    video = ["sim.video=true", "sim.video_size=[16,16]", "sim.frame_timeout=0.5"]
    words = [write_town(tmp_path, *routes)[1], attached(server), "task.vehicles=0", *video]
    found = evaluate(words)

    (record,) = records()
    counts = {kind: len(said) for kind, said in record["infractions"].items() if said}
    assert counts == {"collisions_pedestrian": 1, "red_light": 1, "stop_infraction": 1}
    x, y = map(float, re.findall(r"[xy]=([-\d.]+)", record["infractions"]["red_light"][0]))
    assert math.dist((x, y), spot(130)) < 5
    assert found.metrics["driving_score"] == pytest.approx(100 * 0.5 * 0.7 * 0.8)
    assert (found.metrics["routes_skipped"], found.metrics["scenarios_skipped"]) == (1, 1)
    assert server.told("load_world") == ["Bend"] and not server.told("generate_opendrive_world")
    rain = [values[0] for values in server.told("set_weather")]
    assert rain == sorted(rain) and rain[0] == 0 and 30 < rain[-1] < 80

    # The first control step ends at tick 24, which is frame 1024, and each takes two.
    colours = [image.getpixel((8, 8)) for image in images("out/carla/route-0.avi")]
    frames = [1038 if frame == 1040 else frame for frame in range(1024, 1200, 2)]
    assert [round(green / 16) for _, green, _ in colours] == [
        f % 16 for f in frames[: len(colours)]
    ]
    assert colours[0][0] > 240 > 15 > colours[0][2] and found.metrics["video_frames_dropped"] == 1

    during, after = server.told("apply_settings")
    assert (during["synchronous_mode"], during["fixed_delta_seconds"]) == (True, 0.05)
    assert server.told("tick")[DRIVING].count("walker.pedestrian.0001") == 6
    assert (after["synchronous_mode"], after["actors"]) == (False, [])
    assert server.told("set_synchronous_mode") == [True, False]


def test_no_failure_of_the_simulator_is_scored(stand_in, tmp_path):
    faults = {("load_world", 1): "abort", ("tick", DRIVING): "hang"}
    faults |= {("tick", 2 * DRIVING): "foreign tick", ("tick", 3 * DRIVING): "fall"}
    server = stand_in(faults=faults, towns={"Bend": str(tmp_path / "Bend.xodr")})
    words = [*write_town(tmp_path, route_xml(0, 15), route_xml(1, 15)), *EMPTY, attached(server)]
    task = task_of(*BASE, *words, "sim.retries=3")
    task.output_folder = tmp_path
    short = task._conditions.sim.model_copy(update={"timeout": 1.0})
    with pytest.MonkeyPatch.context() as patch:  # only for the step that hangs
        call = Link.call

        def impatient(link, name, seconds, **arguments):
            hangs = name == "step" and DRIVING - 2 <= server.counts["tick"] < DRIVING
            return call(link, name, short.timeout if hangs else seconds, **arguments)

        patch.setattr(Link, "call", impatient)
        found = task.evaluate(Steady(), 2, seed=0)
    reasons = [
        "Aborted). It last wrote: terminate",
        "no answer within 1 s",
        "another client",
        "fell",
    ]
    assert len(failures(".")) == 4
    assert all(
        part in failure["reason"] for part, failure in zip(reasons, failures("."), strict=True)
    )
    assert [found.metrics[k] for k in ("driving_score", "routes", "routes_unscored")] == [100, 1, 1]
    assert "have no score: 0." in found.failures[0] and "sim.resume=" in found.failures[0]
    assert json.loads(found.files["results.json"])["_checkpoint"]["progress"] == [1, 2]


def test_driving_off_the_edge_of_the_world_is_the_drivers_fault(stand_in, tmp_path):
    class Astray(Steady):
        def act(self, observation):
            commands = super().act(observation)
            return commands | {"steering_angle": 0 * commands["steering_angle"] - 0.1}

    server = stand_in(faults={("tick", 100): "fall"})
    found = evaluate([*write_town(tmp_path, route_xml(0, 80)), *EMPTY, attached(server)], Astray())
    assert found.metrics["simulator_failures"] == 0 and found.metrics["driving_score"] < 30
    assert records()[0]["status"] == "Failed - Agent deviated from the route"


def test_the_other_server_finishes_the_routes_of_one_that_died(stand_in, tmp_path):
    sound, doomed = stand_in(), stand_in(faults={("tick", DRIVING): "die"})
    words = write_town(tmp_path, *[route_xml(name, 15) for name in range(3)])
    found = evaluate([*words, *EMPTY, attached(doomed, sound)])
    assert [found.metrics[k] for k in ("driving_score", "routes", "routes_unscored")] == [100, 3, 0]
    assert [failure["server"] for failure in failures()] == [doomed.address]
    assert sound.counts["hello"] == sound.counts["generate_opendrive_world"] == 1
    assert [record["route_id"][-1] for record in records()] == ["0", "1", "2"]


def test_an_interrupted_evaluation_resumes_at_the_unfinished_route(stand_in, tmp_path):
    def interrupt(step, observation):
        if Path("first/results.json").exists():
            raise KeyboardInterrupt

    server = stand_in(faults={("tick", 50): "hit vehicle.audi.tt"})
    words = [*write_town(tmp_path, route_xml(0, 15), route_xml(1, 15)), *EMPTY, attached(server)]
    with pytest.raises(KeyboardInterrupt, match=r"sim\.resume=first"):
        evaluate(words, Steady(watch=interrupt), out="first")
    assert server.told("apply_settings")[-1]["actors"] == []
    begun, words = server.counts["reset_all_traffic_lights"], [*words, "sim.resume=first"]
    found = evaluate(words, out="second")
    assert server.counts["reset_all_traffic_lights"] == begun + 1
    assert found.metrics["driving_score"] == pytest.approx(80)
    assert records("second")[0] == records("first")[0]
    with pytest.raises(InputError, match="it had another policy"):
        evaluate(words, Steady(2.0), out="third")
    with pytest.raises(InputError, match=r"it had task\.vehicles=0"):
        evaluate([*words, "task.vehicles=3"], out="fourth")


def test_training_goes_on_without_a_dead_server_and_takes_it_back(stand_in, tmp_path):
    sound, doomed = stand_in(), stand_in(faults={("tick", DRIVING): "die"})
    words = [*write_town(tmp_path, route_xml(0, 200)), *EMPTY, attached(sound, doomed)]
    env = task_of(*BASE, *words, "sim.start_timeout=20").make_env(2, seed=0)
    assert dict(zip(env.reward_names, env.reward_weights, strict=True))["infraction"] == -8
    driver, observation, flags = Steady(0.5), env.reset(), []
    while len(flags) < 10 or flags[-1][1]:
        step = env.step(driver.act(observation))
        observation = step.observation
        flags.append(step.invalid.tolist())
        assert len(flags) < 1000
        assert not (step.reward[step.invalid].any() or (step.truncated & step.invalid).any())
        if len(flags) >= 10:
            doomed.is_up = True
            time.sleep(0.05)
    env.close()
    assert [dead for _, dead in flags[:10]] == [False] * 3 + [True] * 7
    assert not any(dead for dead, _ in flags) and sound.counts["hello"] == 1
    assert observation["speed"][1] < 0.3 < observation["speed"][0]  # a new episode, and the old


def test_training_stops_when_no_server_is_left(stand_in, tmp_path):
    server = stand_in(faults={("tick", 23): "die"})
    words = [*write_town(tmp_path, route_xml(0, 20)), *EMPTY, attached(server)]
    env = task_of(*BASE, *words, "sim.start_timeout=0.1").make_env(1, seed=0)
    commands = Steady().act(env.reset())
    with pytest.raises(CheckError, match="no server is left"):
        env.step(commands)


@pytest.fixture
def installation(tmp_path, monkeypatch):
    """Like CARLA's, its script runs the server as a child. Returns the first of six free ports."""
    script = tmp_path / "a folder" / "CarlaUE4.sh"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\n"{sys.executable}" -m carla_stand_in.server "$@"\nexit $?\n')
    script.chmod(0o755)
    monkeypatch.setenv("CARLA_ROOT", str(script.parent))
    monkeypatch.setenv("PYTHONPATH", stand_in_path())
    while not all(map(launcher.is_free, range((port := launcher.free_port()), port + 6))):
        pass
    return port


def starts():
    lines = Path(os.environ["CARLA_ROOT"], "starts").read_text().splitlines()
    return [json.loads(line) for line in lines]


def test_started_servers_get_ports_and_gpus_and_restart_alone(installation, tmp_path, monkeypatch):
    port = installation
    monkeypatch.setenv("DOOMED_PORT", str(port + 3))
    words = [*write_town(tmp_path, route_xml(0, 200)), *EMPTY, "sim.start_timeout=20"]
    env = task_of(*BASE, *words, "sim.start=2", f"sim.port={port}", "sim.gpus=[4,5]").make_env(2, 0)
    commands = Steady(0.1).act(env.reset())
    until(lambda: env.step(commands).invalid[1])
    until(lambda: not env.step(commands).invalid[1])
    env.close()
    found = sorted((int(s["-carla-rpc-port"]) - port, s["-graphicsadapter"]) for s in starts())
    assert found == [(0, "4"), (3, "5"), (3, "5")]
    until(lambda: launcher.is_free(port) and launcher.is_free(port + 3))


def test_a_killed_command_leaves_no_server_behind(installation):
    script = (
        "import sys, time; from realward_sim.driving.carla import launcher as l\n"
        "server = l.ServerProcess(l.require_script(), int(sys.argv[1]), None, 'Low')\n"
        "time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", script, str(installation)]) as command:
        try:
            until(lambda: Path(os.environ["CARLA_ROOT"], "starts").exists())
            time.sleep(0.1)
            until(lambda: not launcher.is_free(installation))
        finally:
            command.send_signal(signal.SIGKILL)
    until(lambda: launcher.is_free(installation))
    assert "-nullrhi" in starts()[0]


def test_the_real_client_gives_up_on_a_server_that_says_nothing():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        words = [attached(f"127.0.0.1:{mute.getsockname()[1]}"), "sim.timeout=1"]
        with pytest.raises(InputError, match=r"no CARLA server to use.*`connect`"):
            task_of(*BASE, *words).make_env(1, seed=0).reset()


def test_bad_input_is_named(stand_in, tmp_path, monkeypatch, refused):
    server = stand_in(version="0.9.15")
    train = ["train", *BASE, "algo.num_envs=1", "algo.minibatches=1"]
    assert "CARLA 0.9.15, but the client is 0.9.16" in refused(*train, attached(server))
    assert "algo.num_envs=1" in refused("train", *BASE, attached(server))
    assert "'WetSunset'" in refused(*train, attached(server), "sim.weather=WetSunst")
    assert "not HOST:PORT" in refused(*train, "sim.servers=somewhere")
    assert "named twice" in refused(*train, attached(server, server))
    assert "sim.servers=HOST:PORT, or set CARLA_ROOT" in refused(*train)
    monkeypatch.setenv("CARLA_ROOT", str(tmp_path))
    assert "no executable CarlaUE4.sh" in refused(*train)
    (tmp_path / "CarlaUE4.sh").write_text("#!/bin/sh\necho Vulkan is missing; exit 1\n")
    (tmp_path / "CarlaUE4.sh").chmod(0o755)
    assert "is in use" in refused(*train, f"sim.port={server.address.partition(':')[2]}")
