"""CommonRoad scenarios with known motion, and three real ones."""

import math
import re
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import CPU, shared, task_of
from realward_hardware.errors import InputError
from realward_hardware.roads.road_map import GREEN, NONE, RED, YELLOW
from realward_hardware.robots import car
from realward_sim.driving.learned_traffic import commonroad
from realward_sim.interfaces.candidates import FUTURE, FUTURE_MASK

library = pytest.importorskip("commonroad.common.file_reader")

from realward_sim.driving.learned_traffic.lanelets import read_network  # noqa: E402

AHEAD = 0.5 * np.arange(1, 11)  # s
BOX = "<rectangle><length>4</length><width>2</width></rectangle>"
RADIUS = 15.0
LEFT_TURN = RADIUS * 1j * (1 - np.exp(1j * np.linspace(0, math.pi / 2, 30)))


def point(place):
    return f"<point><x>{place.real:.5f}</x><y>{place.imag:.5f}</y></point>"


def lanelet(number, centre, more="", to=()):
    centre = np.array(centre, complex)
    side = 1.75j * np.exp(1j * np.angle(np.gradient(centre)))
    left, right = ("".join(map(point, centre + sign * side)) for sign in (1, -1))
    links = "".join(f'<successor ref="{other}"/>' for other in to)
    bounds = f"<leftBound>{left}</leftBound><rightBound>{right}</rightBound>"
    return f'<lanelet id="{number}">{bounds}{links}{more}</lanelet>\n'


def obstacle(number, path, steps, dt=0.1, kind="car", shape=BOX, tag="dynamicObstacle"):
    """`path` gives the place at a time."""

    def state(step):
        velocity = (path(step * dt + 1e-4) - path(step * dt - 1e-4)) / 2e-4
        values = {"orientation": np.angle(velocity), "time": step, "velocity": abs(velocity)}
        exact = "".join(f"<{k}><exact>{round(v, 6)}</exact></{k}>" for k, v in values.items())
        return f"<position>{point(path(step * dt))}</position>{exact}"

    first, *rest = map(state, steps)
    states = "".join(f"<state>{text}</state>\n" for text in rest)
    return (
        f'<{tag} id="{number}"><type>{kind}</type><shape>{shape}</shape>'
        f"<initialState>{first}</initialState>"
        + (f"<trajectory>{states}</trajectory>" if rest else "")
        + f"</{tag}>\n"
    )


def sign(number, code, value=""):
    value = value and f"<additionalValue>{value}</additionalValue>"
    part = f"<trafficSignElement><trafficSignID>{code}</trafficSignID>{value}</trafficSignElement>"
    return f'<trafficSign id="{number}">{part}</trafficSign>'


def light(number, direction, offset=0, **phases):
    cycle = "".join(
        f"<cycleElement><duration>{steps}</duration><color>{colour}</color></cycleElement>"
        for colour, steps in phases.items()
    )
    cycle = f"<cycle>{cycle}<timeOffset>{offset}</timeOffset></cycle>"
    return f'<trafficLight id="{number}">{cycle}<direction>{direction}</direction></trafficLight>'


def scenario(*parts, dt=0.1, version="2020a"):
    header = f'commonRoadVersion="{version}" timeStepSize="{dt}" benchmarkID="USA_Test-1_1_T-1"'
    return f'<?xml version="1.0"?>\n<commonRoad {header}>\n{"".join(parts)}</commonRoad>\n'


def cruise(t):
    return 10 + 10 * t + 0j


def turning(t):
    along = 10 * t - 20
    if along < 0:
        return along + 0j
    angle = min(along / RADIUS, math.pi / 2)
    return RADIUS * 1j * (1 - np.exp(1j * angle)) + 1j * (along - angle * RADIUS)


def fork(more=""):
    """Lane 1 ends at the origin, where 2 goes straight on and 3 turns left. 6 crosses 2."""
    return (
        lanelet(1, [-50, 0], more, to=(2, 3))
        + lanelet(2, [0, 30], to=(4,))
        + lanelet(3, LEFT_TURN, to=(5,))
        + lanelet(4, [30, 130])
        + lanelet(5, [15 + 15j, 15 + 115j])
        + lanelet(6, [20 - 15j, 20 + 15j])
    )


ROAD = lanelet(1, [0, 300])
TWO_LANES = lanelet(1, [0, 300], '<adjacentLeft ref="2" drivingDir="same"/>') + lanelet(
    2, [3.5j, 300 + 3.5j], '<adjacentRight ref="1" drivingDir="same"/>'
)
PLAIN = scenario(ROAD, obstacle(7, cruise, range(13)))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("recordings") / "drive.xml"


@pytest.fixture(scope="module")
def read(file):
    def read(text, encoding="utf-8"):
        file.write_bytes(text.encode(encoding))
        return commonroad.read_recordings(str(file)).samples

    return read


def close(actual, expected, tolerance=2e-3):
    np.testing.assert_allclose(actual, expected, atol=tolerance)


def assert_same(one, other):
    close(one.acceleration, other.acceleration)
    for name, values in one.channels.items():
        close(values.astype(float), other.channels[name].astype(float))


@pytest.mark.parametrize(("dt", "apart"), [(0.1, 0.2), (0.04, 0.2), (0.2, 0.2), (0.5, 0.5)])
def test_an_accelerating_car_in_its_own_frame_at_any_time_step(read, dt, apart):
    way, start = np.exp(2.5j), 4e5 + 5e6j  # as far from the origin as UTM coordinates are

    def path(t):
        return start + way * (10 + 5 * t + t**2 / 2 + 0.5j)

    road = lanelet(1, [start, start + 200 * way])
    samples = read(scenario(road, obstacle(7, path, range(round(6 / dt) + 1), dt), dt=dt))
    channels, times = samples.channels, np.arange(0, 5.01, apart)[:, None]
    for channel in (*car.INPUTS, FUTURE, FUTURE_MASK):
        assert channels[channel.name].shape == (len(times), *channel.shape)
        assert channels[channel.name].dtype == channel.dtype
    known = times + AHEAD <= 6.001
    assert (channels["future_mask"] == known).all()
    close(channels["future"][..., 0], known * ((5 + times) * AHEAD + AHEAD**2 / 2), 0.01)
    close(channels["future"][..., 1], 0)
    close(channels["speed"], 5 + times)
    close(samples.acceleration, 1)
    close(channels["route"][:, 3, :4] - (6, -0.5, 0, 3.5), 0)


def test_a_short_gap_is_bridged_and_a_long_one_is_not(read):
    whole = read(scenario(ROAD, obstacle(7, cruise, range(21))))
    assert_same(read(scenario(ROAD, obstacle(7, cruise, [*range(6), *range(10, 21)]))), whole)

    broken = obstacle(7, cruise, [*range(15), *range(30, 43)])
    samples = read(scenario(ROAD, broken, obstacle(8, lambda t: cruise(t) + 20, range(51))))
    own, other = (samples[samples.track == track].channels for track in (0, 1))
    assert own["future_mask"].sum(axis=1).tolist() == [2] * 5  # steps 0, 2, 4, 30 and 32
    assert other["actors_mask"][:, 0].tolist() == [not 14 < s < 30 for s in range(0, 41, 2)]


def test_a_late_vehicle_is_seen_from_when_it_enters(read):
    late = obstacle(8, lambda t: 40 + 3.5j + 5 * t, range(7, 31))
    samples = read(scenario(TWO_LANES, obstacle(7, cruise, range(31)), late))
    first, second = (samples[samples.track == track].channels for track in (0, 1))
    assert first["actors_mask"][:, 0].tolist() == [False] * 4 + [True] * 7
    close(first["actors"][4, 0], (26, 3.5, 0, 5, 0, 4, 2, 0))
    close(second["actors"][0, 0], (-26, -3.5, 0, 10, 0, 4, 2, 0))


def test_others_are_seen_but_give_no_samples(read):
    circle = "<circle><radius>0.3</radius></circle>"
    aside = BOX.replace("</width>", "</width><center><x>1</x><y>0</y></center>")
    samples = read(
        scenario(
            ROAD,
            obstacle(7, cruise, range(13)),
            obstacle(8, lambda t: 20 + 1j * t, range(13), kind="pedestrian", shape=circle),
            obstacle(9, lambda t: 30 + 4 * t + 0j, range(13), kind="bicycle"),
            obstacle(10, lambda t: 40 + 1j * t, [0], shape=aside, tag="staticObstacle"),
            obstacle(11, cruise, [0], kind="roadBoundary", tag="staticObstacle"),
        )
    )
    assert samples.track.tolist() == [0, 0]
    assert samples.channels["actors_mask"][1].sum() == 3
    expected = [
        (8, 0.2, math.pi / 2, 0, 1, 0.6, 0.6, 1),
        (18.8, 0, 0, 4, 0, 4, 2, 0),
        (28, 1, math.pi / 2, 0, 0, 4, 2, 0),
    ]
    close(samples.channels["actors"][1, :3], expected)


def test_the_route_takes_the_fork_that_the_vehicle_took(read):
    channels = read(scenario(fork(), obstacle(7, turning, range(61)))).channels
    expected = np.array([turning(0.2 * i) + 20 for i in range(32)])
    close(channels["route"][0, :, :2] @ (1, 1j), expected, 0.1)
    assert channels["route"][0, [5, 15, 28], 5].tolist() == [0, 1, 0]
    close(channels["yaw_rate"][15], 10 / RADIUS)
    close(channels["future"][15, 1], (RADIUS * math.sin(2 / 3), RADIUS * (1 - math.cos(2 / 3))))
    close(channels["route"][:, 0, :2], 0, 0.1)  # also where the two ways overlap

    for steps in (61, 15):  # it went straight on, or the recording ends before the fork
        straight = obstacle(7, lambda t: 10 * t - 20 + 0j, range(steps))
        close(read(scenario(fork(), straight)).channels["route"][..., 1], 0)


def test_a_lane_change_is_in_the_future_and_not_in_the_route(read):
    def path(t):
        return cruise(t) + 3.5j * min(max(t - 1.05, 0) / 2, 1)

    channels = read(scenario(TWO_LANES, obstacle(7, path, range(51)))).channels
    close(channels["route"][0, :, 1], 0)
    close(channels["future"][0, -1], (50, 3.5))
    close(channels["lanes"][0, 0], (0, 3.5, 0, 3.5))
    # Its centre crosses the line at 2.05 s.
    assert channels["lanes_mask"][:, 0].tolist() == [True] * 11 + [False] * 10
    assert (channels["lanes_mask"][:, 2] != channels["lanes_mask"][:, 0]).all()


def test_each_turn_sees_its_own_light_at_the_stop_line(read):
    line = f"{point(-4 + 2j)}{point(-4 - 2j)}<lineMarking>solid</lineMarking>"
    line = f'<stopLine>{line}<trafficLightRef ref="20"/><trafficLightRef ref="21"/></stopLine>'
    lights = light(20, "all", 2, green=4, yellow=2, red=2, redYellow=2)
    arrow = light(21, "left", inactive=4, green=100)
    roads = fork(line) + lights + arrow
    for path, expected in (
        (lambda t: 10 * t - 20 + 0j, [RED, GREEN, GREEN, YELLOW, RED, RED, GREEN]),
        (turning, [RED, GREEN, GREEN, GREEN, GREEN, GREEN, GREEN]),
    ):
        signals = read(scenario(roads, obstacle(7, path, range(51)))).channels["signals"][:7, 0]
        close(signals[:, 0], 16 - 2 * np.arange(7), 0.05)
        assert (signals[:, 1:] == np.eye(4)[expected]).all()


def test_a_stop_sign_shows_until_the_vehicle_has_stood(read):
    def path(t):  # stands 7 m before the line at 1.1 s, between two samples
        return -7 + 1.5 * (t - 1.1) * abs(t - 1.1) + 0j

    roads = fork('<trafficSignRef ref="30"/>') + sign(30, "R1-1")
    channels = read(scenario(roads, obstacle(7, path, range(47)))).channels
    assert channels["signals_mask"][:, 0].all()
    assert channels["signals"][:, 0, 4].tolist() == [1] * 6 + [0] * 13
    assert channels["signals"][-1, 0, 0] < -2


def test_the_map_has_limits_neighbours_and_edges(file):
    beside = '<adjacentLeft ref="2" drivingDir="same"/><adjacentRight ref="5" drivingDir="same"/>'
    oncoming = '<adjacentLeft ref="{}" drivingDir="opposite"/>'
    text = scenario(
        lanelet(1, [0, 10], beside + '<trafficSignRef ref="30"/>', to=(4, 99)),
        lanelet(2, [3.5j, 10 + 3.5j], oncoming.format(3) + "<speedLimit>20</speedLimit>"),
        lanelet(3, [10 + 7j, 7j], oncoming.format(2)),
        lanelet(4, [10, 20]),
        lanelet(5, [-3.5j, 10 - 3.5j], "<laneletType>sidewalk</laneletType>"),
        sign(30, "R2-1", "11.2"),
    )
    file.write_text(text)
    road_map = read_network(commonroad.read_scenario(file), "test").road_map
    points, at = road_map.points, road_map.lanes.first[:-1] + 2
    assert road_map.lanes.successors == ((3,), (), (), ())
    close(points.speed_limit[at], (11.2, 20, 50 / 3.6, 11.2))
    close(points.position[points.left[at[:3]], :2], [(2, 3.5), (2, 7), (8, 3.5)])
    assert points.right[at[0]] == NONE
    assert points.may_change_left[at].tolist() == [True, False, False, False]
    close(points.left_edge[at[:2]], (8.75, 5.25))
    close(points.right_edge[at[0]], 1.75)


def test_other_spellings_of_a_file_read_the_same(read):
    expected = read(PLAIN)
    old = PLAIN.replace("2020a", "2018b").replace("dynamicObstacle", "obstacle")
    for text, encoding in (
        (PLAIN.replace("\n", "\r\n"), "utf-8-sig"),
        (PLAIN, "utf-16"),
        ("<!-- Straße -->\n" + PLAIN.replace("<x>", "<x><!-- m -->"), "cp1252"),
        (PLAIN.replace(">car<", ">\n  car\n<").replace("</y>", "</y><z>3</z>"), "utf-8"),
        (old.replace("<type>", "<role>dynamic</role><type>"), "utf-8"),
        (re.sub(r"<(velocity|orientation)>.*?</\1>", "", PLAIN), "utf-8"),
    ):
        assert_same(read(text, encoding), expected)


def test_a_folder_keeps_its_files_vehicles_apart(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"holds no \.xml file"):
        commonroad.read_recordings(str(tmp_path))
    (tmp_path / "more").mkdir()
    for name, text in {"a.xml": PLAIN, "more/b.XML": PLAIN, "._a.xml": "", "a.txt": ""}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert commonroad.read_recordings("~").samples.track.tolist() == [0, 0, 1, 1]
    with pytest.raises(InputError, match=r"Cannot read .*absent\.xml"):
        commonroad.read_recordings("~/absent.xml")
    with pytest.raises(InputError, match="No recordings"):
        commonroad.read_recordings(" ")
    for limit in ("MAX_BYTES", "MAX_FOLDER_BYTES"):
        with monkeypatch.context() as patch, pytest.raises(InputError, match="the limit"):
            patch.setattr(commonroad, limit, 100)
            commonroad.read_recordings("~")


INTERVAL = "<intervalStart>9</intervalStart><intervalEnd>11</intervalEnd>"
REFUSED = {
    "has no trajectories": scenario(ROAD, obstacle(7, cruise, [0])),
    "no motor vehicle": scenario(ROAD, obstacle(7, lambda t: cruise(t) + 9j, range(13))),
    "recorded for 1 s": scenario(ROAD, obstacle(7, cruise, range(10))),
    "no <lanelet>": PLAIN.replace(ROAD, ""),
    "cut short": PLAIN[:-200],
    "ENTITY": PLAIN.replace("<commonRoad", '<!DOCTYPE a [<!ENTITY b "c">]><commonRoad'),
    "no CommonRoad scenario": "<OpenDRIVE/>",
    "commonRoadVersion='2017a'": PLAIN.replace("2020a", "2017a"),
    "timeStepSize='0,1'": PLAIN.replace('"0.1"', '"0,1"'),
    "has set-based": PLAIN.replace("trajectory", "occupancySet"),
    "<velocity> at time step 0 is uncertain": PLAIN.replace("<exact>10.0</exact>", INTERVAL, 1),
    "has uncertain states": PLAIN.replace(point(11), BOX),
    "uncertain states, which": PLAIN.replace("<exact>3</exact>", INTERVAL),
    "two states at time step 2": PLAIN.replace("<exact>3<", "<exact>2<"),
    "a position is nan": PLAIN.replace("11.00000", "nan"),
    "'lorry'": PLAIN.replace(">car<", ">lorry<"),
    'id="1">: its bounds have 1 and 2': PLAIN.replace(point(1.75j), ""),
    "1,000 km": PLAIN.replace("300.00000", "3e6"),
    "another lanelet has this id": PLAIN.replace(ROAD, ROAD * 2),
    "no <trafficLight> 4": PLAIN.replace("</lanelet>", '<trafficLightRef ref="4"/></lanelet>'),
    "positive durations": PLAIN.replace(ROAD, ROAD + light(4, "all", red=0)),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_used_is_refused_by_name(read, reason):
    with pytest.raises(InputError, match=rf"drive\.xml.*{re.escape(reason)}"):
        read(REFUSED[reason])


def test_a_mixed_folder_is_read_and_each_file_left_out_is_named(tmp_path):
    reasons = ["has no trajectories", "no motor vehicle", "has set-based", "no CommonRoad scenario"]
    for number, text in enumerate([*(REFUSED[reason] for reason in reasons), PLAIN]):
        (tmp_path / f"{number}.xml").write_text(text)
    samples, notes = commonroad.read_recordings(str(tmp_path))
    assert samples.track.tolist() == [0, 0]
    for number, (reason, note) in enumerate(zip(reasons, notes, strict=True)):
        assert f"{number}.xml" in note and reason in note
    for name in "ab":
        (tmp_path / f"{name}.xml").write_text(REFUSED["cut short"])
    with pytest.raises(InputError, match=r"a\.xml.*\n.*b\.xml"):
        commonroad.read_recordings(str(tmp_path))


def test_a_single_recorded_vehicle_is_learned_from_and_not_held_out(tmp_path):
    (tmp_path / "one.xml").write_text(PLAIN)
    task = task_of("experiment=traffic_imitation", f"task.recordings={tmp_path}", device=CPU)
    assert [len(task._recordings(held_out).track) for held_out in (False, True)] == [2, 0]


def test_without_the_extra_it_says_how_to_get_it(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "commonroad.common", None)
    for name in ("commonroad_elements", "lanelets"):
        monkeypatch.delitem(sys.modules, f"realward_sim.driving.learned_traffic.{name}")
    with pytest.raises(InputError, match=r"pip install '\.\[commonroad\]'"):
        read(PLAIN)


RICH = scenario(
    lanelet(1, [0, 20], '<trafficLightRef ref="4"/><adjacentLeft ref="2"/>', to=(2,)),
    lanelet(2, [20, 40], '<trafficSignRef ref="5"/>', to=(1,)),
    light(4, "all", green=5),
    sign(5, "274", "9"),
    obstacle(7, cruise, [0, 5, 10]),
)
PARTS = [
    found.span(1)
    for pattern in (r">([^<>\n]+)<", r'="([^"]*)"', r"(?=(<(\w+)>.*?</\2>))")
    for found in re.finditer(pattern, RICH)
]


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(PARTS), st.sampled_from(["", "0", "-1", "1", "nan", "1e300", "9" * 30, "x"]))
def test_a_damaged_file_is_refused_or_gives_finite_samples(read, part, value):
    try:
        samples = read(RICH[: part[0]] + value + RICH[part[1] :])
    except InputError as error:
        assert "drive.xml" in str(error)
    else:
        assert all(np.isfinite(v).all() for v in (samples.acceleration, *samples.channels.values()))


@pytest.mark.filterwarnings("ignore:Use the lanelet property")
@pytest.mark.parametrize("name", ["Peach-4_8", "US101-3_3", "US101-4_1"])
def test_real_recordings_agree_with_the_librarys_own_reader(name):
    path = shared(f"driving/traffic/USA_{name}_T-1.xml")
    channels = commonroad.read_recordings(str(path)).samples.channels
    recording, _ = library.CommonRoadFileReader(str(path)).open()
    expected = []
    for vehicle in recording.dynamic_obstacles:
        for step in range(0, vehicle.prediction.final_time_step - 9, 2):
            now, then = vehicle.state_at_time(step), vehicle.state_at_time(step + 10)
            moved = (then.position - now.position) @ (1, 1j) * np.exp(-1j * now.orientation)
            expected.append((now.velocity, moved.real, moved.imag))
    close(np.column_stack([channels["speed"], channels["future"][:, 1]]), expected)
    route = channels["route"][:, 0]
    assert (np.abs(route[:, 1]) < route[:, 3] / 2 + 0.3).all()

    network = read_network(commonroad.read_scenario(path), name)
    assert len(network.lights) == len(recording.lanelet_network.traffic_lights)
    for index, signal in enumerate(network.road_map.signals):
        theirs = recording.lanelet_network.find_traffic_light_by_id(int(signal.name))
        for step in range(0, 1100, 10):
            colour = ("green", "yellow", "red")[network.shows(index, "straight", step)]
            assert colour == theirs.get_state_at_time_step(step).value
