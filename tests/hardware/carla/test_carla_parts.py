"""The robot side's CARLA parts, with the client's real value types and maps."""

import ast
import importlib
import inspect
import json
import math
import shutil
import sys
import types
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import pretrained, shared
from realward_hardware.errors import InputError
from realward_hardware.roads.opendrive import parse_map
from realward_hardware.roads.road_map import GREEN, NONE, RED, STOP

pytest.importorskip("carla")

import carla

from carla_stand_in import actors, client
from carla_stand_in.scene import ROAD, pose, spot
from carla_stand_in.server import StandInServer
from realward_hardware.carla import frames, pilot
from realward_hardware.carla.pedals import Pedals
from realward_hardware.carla.stop_lines import WorldSignals, with_stop_lines

STEP = 0.05


@pytest.fixture
def world_of():
    servers = []

    def make(opendrive=ROAD, **options):
        servers.append(StandInServer(**options))
        link = client.Client("127.0.0.1", int(servers[-1].address.partition(":")[2]))
        world = link.generate_opendrive_world(opendrive)
        world.apply_settings(carla.WorldSettings(True, False, STEP))
        return world

    yield make
    for server in servers:
        server.close()


def spawn(world, transform):
    model = world.get_blueprint_library().find("vehicle.lincoln.mkz_2020")
    car = world.spawn_actor(model, transform)
    world.tick()
    return car


def body(world, car):
    return frames.body_of(world.get_snapshot().find(car.id), car.bounding_box)


def test_the_stand_in_has_only_what_the_wheel_declares():
    stubs = ast.parse(Path(carla.__file__).with_name("libcarla.pyi").read_text("utf-8"))
    declared = {node.name: node for node in stubs.body if isinstance(node, ast.ClassDef)}

    def signatures(name, method):
        found = [f.args for f in declared[name].body if getattr(f, "name", "") == method]
        bases = [b.id for b in declared[name].bases if getattr(b, "id", "") in declared]
        return found + [args for base in bases for args in signatures(base, method)]

    checked = 0
    for module in (client, actors):
        for name, kind in inspect.getmembers(module, inspect.isclass):
            if kind.__module__ != module.__name__:
                continue
            for method, function in vars(kind).items():
                is_public = method[0] != "_" or (name, method) == ("Client", "__init__")
                if not (is_public and inspect.isfunction(function)):
                    continue
                ours = inspect.signature(function).parameters.values()
                shape = [p.name for p in ours], sum(p.default is not p.empty for p in ours)
                theirs = [
                    ([a.arg for a in s.args], len(s.defaults)) for s in signatures(name, method)
                ]
                assert shape in theirs, f"{name}.{method}"
                assert hasattr(
                    getattr(carla, name), method
                )  # the stubs can be ahead of the library
                checked += 1
    assert checked > 40


def test_a_body_is_converted_from_carlas_frame():
    state = types.SimpleNamespace(
        get_transform=lambda: carla.Transform(carla.Location(10, 20, 3), carla.Rotation(yaw=390)),
        get_velocity=lambda: carla.Vector3D(4, 1, 0),
        get_angular_velocity=lambda: carla.Vector3D(5, 7, 90),
    )
    box = carla.BoundingBox(carla.Location(2, 0, 0.75), carla.Vector3D(2.5, 1, 0.75))
    expected = (10 + math.sqrt(3), -21, 3, -math.pi / 6, 4, -1, 5, 2, -math.pi / 2, 0)
    for _ in range(2):  # CARLA transforms a point in place, which must not move the box
        assert list(vars(frames.body_of(state, box)).values()) == pytest.approx(expected, abs=1e-5)
    placed = frames.transform_at((1, 2, 3), 0.5)
    ahead = placed.get_forward_vector()
    assert (placed.location.y, ahead.y) == pytest.approx((-2, -math.sin(0.5)), abs=1e-6)


def test_the_car_delivers_the_acceleration_and_curvature_asked_for(world_of):
    world = world_of()
    car = spawn(world, pose(50))
    pedals = Pedals(car.get_physics_control())

    def hold(acceleration, angle, seconds):
        speeds = []
        for _ in range(round(seconds / STEP)):
            speed = frames.forward_speed(body(world, car))
            car.apply_control(pedals.control(acceleration, angle, speed, STEP))
            world.tick()
            speeds.append(frames.forward_speed(body(world, car)))
        return (speeds[-1] - speeds[-11]) / (10 * STEP), speeds[-1]

    for acceleration, angle in [(2.0, 0.5), (2.0, 0.0), (0.0, -0.1), (-0.4, 0.02), (-3.0, -0.3)]:
        delivered, speed = hold(acceleration, angle, 3.0)
        assert delivered == pytest.approx(acceleration, abs=0.1)
        curvature = body(world, car).yaw_rate / speed
        assert curvature == pytest.approx(math.tan(angle) / actors.WHEELBASE, rel=0.02, abs=1e-6)
    assert hold(-3.0, 0.0, 2.0)[1] == hold(0.0, 0.0, 2.0)[1] == 0
    assert hold(1.0, 0.0, 2.0)[1] == pytest.approx(1.6, abs=0.3)  # less its lag


@given(st.lists(st.tuples(st.floats(-8, 3), st.floats(-1.2, 1.2), st.floats(-3, 60)), max_size=20))
def test_controls_stay_in_range_and_never_use_both_pedals(steps):
    pedals = Pedals(actors.Vehicle.get_physics_control(None))
    for acceleration, angle, speed in steps:
        control = pedals.control(acceleration, angle, speed, STEP)
        assert 0 <= control.throttle <= 1 and 0 <= control.brake <= 1 and abs(control.steer) <= 1
        assert control.throttle * control.brake == 0 and control.steer * angle <= 0


def test_a_light_stops_its_own_lane_where_that_enters_the_junction(world_of):
    text = shared("driving/maps/other/TShapeRoad.xodr").read_text()
    carla_map = carla.Map("T", text)
    near = [w for w in carla_map.generate_waypoints(3.0) if not w.is_junction]
    before = next(
        w
        for w in near
        if w.next(6.0) and w.next(6.0)[0].is_junction and not w.next(3.0)[0].is_junction
    )
    where = [before.transform.location.x, before.transform.location.y]
    world = world_of(text, lights=[[*where, "Red"], [*where, "Off"]], signs=[where])
    signals = WorldSignals(world, carla_map)
    assert signals.shown() == [RED, GREEN, STOP]
    road_map = with_stop_lines(parse_map(text, "T"), signals.lines)
    points, lanes = road_map.points, road_map.lanes
    (light,), (sign,) = (np.flatnonzero(points.signal == index) for index in (0, 2))
    lane = points.lane[light]
    assert lanes.names[lane] == (str(before.road_id), before.lane_id) and points.lane[sign] == lane
    assert lanes.junction[lanes.successors[lane][0]] != NONE and lanes.first[lane + 1] - light <= 2
    assert math.dist(points.position[sign, :2], (where[0], -where[1])) < 0.6


class Script:
    """In place of a bundle's runner: it follows the route, and stops for a red light."""

    manifest = types.SimpleNamespace(rate_hz=10.0)

    def reset(self):
        self.seen = []

    def step(self, channels):
        self.seen.append({name: value.copy() for name, value in channels.items()})
        (x, y), signal = channels["route"][3, :2], channels["signals"][0]
        must_stop = signal[3] and signal[0] < 12
        angle = math.atan(2 * actors.WHEELBASE * y / (x * x + y * y))
        push = -4.0 if must_stop else 6.0 - channels["speed"][0]
        return {"acceleration": np.array([min(push, 2.0)]), "steering_angle": np.array([angle])}


def agent_for(car, world, monkeypatch):
    """Loaded as an evaluator does it, with Bench2Drive's addition to the base class."""
    methods = {"set_global_plan": lambda *_: None, "get_metric_info": lambda _: {"rotation": [0]}}
    provider = types.SimpleNamespace(get_world=lambda: world, get_hero_actor=lambda: car)
    for name, members in {
        "leaderboard.autoagents.autonomous_agent": {
            "AutonomousAgent": type("AutonomousAgent", (), methods),
            "Track": types.SimpleNamespace(MAP="MAP", SENSORS="SENSORS"),
        },
        "leaderboard.utils.route_parser": {"ET": ElementTree},
        "srunner.scenariomanager.carla_data_provider": {"CarlaDataProvider": provider},
    }.items():
        monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(**members))
    monkeypatch.syspath_prepend(Path(pilot.__file__).parent)
    module = importlib.import_module("realward_agent")
    del sys.modules["realward_agent"]
    return getattr(module, module.get_entry_point())()


def test_the_agent_starts_under_bench2drive(world_of, monkeypatch, tmp_path):
    world = world_of()
    agent = agent_for(spawn(world, pose(100)), world, monkeypatch)
    (tmp_path / "routes.xml").write_text("<scenario><trigger_point/></scenario>")
    routes = sys.modules["leaderboard.utils.route_parser"].ET.parse(tmp_path / "routes.xml")
    assert [child.tag for child in routes.getroot().getchildren()] == ["trigger_point"]

    monkeypatch.setattr(sys, "argv", ["leaderboard_evaluator.py", "--track=SENSORS", "--debug=0"])
    monkeypatch.setenv("SAVE_PATH", str(tmp_path))
    bundle = shutil.copytree(pretrained("carl"), tmp_path / "c++")
    agent.set_global_plan([], [(pose(s), "LANEFOLLOW") for s in range(100, 180)])
    agent.setup(str(bundle) + "".join(f"+RouteScenario_{i}_rep0_Town12" for i in range(220)))
    assert agent.track == "SENSORS"
    assert [agent.run_step({}, STEP * tick).throttle > 0 for tick in (1, 2)] == [True, True]
    agent.destroy()
    written = (tmp_path / "RouteScenario_219_rep0_Town12/metric_info.json").read_text()
    assert json.loads(written) == {"0": {"rotation": [0]}, "1": {"rotation": [0]}}


def test_the_shipped_policy_stands_within_4_m_of_a_signs_box(world_of, monkeypatch):
    world = world_of(signs=[spot(135)])
    car = spawn(world, pose(100))
    agent = agent_for(car, world, monkeypatch)
    agent.set_global_plan([], [(pose(s), "LANEFOLLOW") for s in range(100, 190)])
    agent.setup(str(pretrained("carl")))
    stood = []
    for tick in range(400):
        car.apply_control(agent.run_step({}, STEP * tick))
        world.tick()
        s = world.get_map().get_waypoint(car.get_transform().location).s
        stood += [s] if car._speed < 0.1 else []
    assert s > 145 and sum(131.5 < at < 136 for at in stood) >= 2


def test_a_sign_inside_a_junction_has_its_line_there_on_every_way(world_of):
    text = shared("driving/maps/other/TShapeRoad.xodr").read_text()
    carla_map = carla.Map("T", text)
    entry = next(
        w
        for w in carla_map.generate_waypoints(0.5)
        if not w.is_junction and w.next(0.5) and w.next(0.5)[0].is_junction
    )
    inside = entry.next(2.0)[0].transform.location
    signals = WorldSignals(world_of(text, signs=[[inside.x, inside.y]]), carla_map)
    points = with_stop_lines(parse_map(text, "T"), signals.lines).points
    line = points.position[points.signal == 0, :2]
    assert (
        len(line) >= len(entry.next(2.0)) and np.hypot(*(line - (inside.x, -inside.y)).T).max() < 1
    )


@pytest.mark.parametrize("order", [("setup", "plan"), ("plan", "setup")], ids=["1.0", "2.x"])
def test_the_leaderboard_agent_in_both_evaluators_order(order, world_of, monkeypatch):
    world = world_of(lights=[[*spot(140), "Red"]])
    car, parked, script = spawn(world, pose(100)), spawn(world, pose(130, lane=1)), Script()
    monkeypatch.setattr(pilot, "open_bundle", lambda folder: script)
    agent = agent_for(car, world, monkeypatch)
    plan = [(pose(s), "LANEFOLLOW") for s in range(100, 180)]
    for call in order:
        agent.setup("folder") if call == "setup" else agent.set_global_plan([], plan)
    for tick in range(200):
        car.apply_control(agent.run_step({}, float(np.float32(STEP)) * (tick + 1)))
        world.tick()
    lane = world.get_map().get_waypoint(car.get_transform().location)
    assert (
        128 < lane.s < 138 and lane.transform.location.distance(car.get_transform().location) < 0.3
    )
    assert len(script.seen) == 100 and script.seen[-1]["speed"] == 0
    distance = parked.get_transform().location.distance(pose(100).location)
    x, y = script.seen[0]["actors"][0, :2]
    assert math.hypot(x, y) == pytest.approx(distance, abs=0.01) and y > 0  # on the left


def test_the_agent_refuses_another_robots_bundle():
    with pytest.raises(InputError, match="not for a car"):
        pilot.open_bundle(str(pretrained("go2")))
