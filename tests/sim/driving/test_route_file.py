"""Leaderboard route files."""

from collections import Counter

import numpy as np
import pytest

from helpers import shared
from realward_hardware.errors import InputError
from realward_sim.driving import route_file
from realward_sim.driving.route_file import read_routes

OLD = """<routes><route id="7" town="Town01"><weather id="Noon" wetness="20"/>
<waypoint x="1" y="2" z="3" yaw="90"/><!-- a comment --><waypoint x="4.5" y="-6"/>
</route></routes>"""
NEW = """<routes><route id="a" town="Town12"><weathers>
<weather route_percentage="100" wetness="5"/><weather route_percentage="0" wetness="1"/></weathers>
<waypoints><position x="1" y="2" z="3"/><position x="4" y="5" z="6"/></waypoints>
<scenarios><scenario name="Accident_1" type="Accident"><trigger_point x="0" y="0" z="0"/>
</scenario></scenarios></route></routes>"""


def read(folder, text, encoding="utf-8"):
    (folder / "mine.xml").write_bytes(text.encode(encoding))
    return read_routes(folder / "mine.xml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1(tmp_path, encoding):
    text = OLD.replace("\n", "\r\n").replace("<routes>", '<routes xmlns="urn:routes">')
    (route,) = read(tmp_path, text, encoding)
    assert (route.id, route.town, route.scenarios) == ("7", "Town01", ())
    assert route.weather == [(0.0, {"wetness": 20.0})]
    np.testing.assert_array_equal(route.keypoints, [[1, -2, 3], [4.5, 6, np.nan]])


def test_version_2(tmp_path):
    (route,) = read(tmp_path, NEW)
    assert route.weather == [(0.0, {"wetness": 1.0}), (100.0, {"wetness": 5.0})]
    assert route.scenarios == ("Accident",)
    assert route.keypoints.tolist() == [[1, -2, 3], [4, -5, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OLD.replace('"4.5"', '"4,5"'), 'id="7">, <waypoint> number 2: x="4,5"'),
        (OLD.replace('"4.5"', '"nan"'), 'x="nan" must be a number'),
        (OLD.replace(' y="-6"', ""), "<waypoint> number 2 needs the attribute y"),
        (OLD.replace('<waypoint x="4.5" y="-6"/>', ""), "keypoints, and has 1"),
        (OLD.replace(' town="Town01"', ""), "needs the attribute town"),
        (OLD[:-9] + OLD[8:], "appears twice"),
        (OLD[:100], "cut short"),
        (NEW.replace('"100"', '"101"'), "<weather> number 1: route_percentage=101"),
        (NEW.replace("<waypoints>", '<waypoint x="0" y="0"/><waypoints>'), "one layout"),
        ("<routes/>", "has 0"),
        ("<OpenDRIVE/>", "starts with <OpenDRIVE>"),
        ('<!DOCTYPE r [<!ENTITY a "b">]>' + OLD, "ENTITY"),
    ],
)
def test_errors_name_the_file_and_the_element(tmp_path, text, message):
    with pytest.raises(InputError, match=r"mine\.xml") as error:
        read(tmp_path, text)
    assert message in str(error.value)


def test_a_large_file_is_refused_unread(tmp_path):
    with (tmp_path / "large.xml").open("wb") as file:
        file.truncate(route_file.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit"):
        read_routes(tmp_path / "large.xml")


def test_damaged_files_are_read_or_refused_with_a_message(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for text in (OLD, NEW) * 100:
        at = rng.integers(len(text))
        damaged = text[:at] + rng.choice(["", "e99", "<", '"', "-"]) + text[at + rng.integers(4) :]
        try:
            assert np.isfinite(read(tmp_path, damaged)[0].keypoints[:, :2]).all()
        except InputError:
            refused += 1
    assert 100 < refused < 200


def test_the_leaderboards_own_files():
    routes = read_routes(shared("driving/routes/v1/routes_training.xml"))
    towns = Counter(route.town for route in routes)
    assert towns == {"Town01": 10, "Town03": 20, "Town04": 10, "Town06": 10}
    first, _ = read_routes(shared("driving/routes/v2/routes_devtest.xml"))
    assert first.keypoints[0].tolist() == [983.5, -5382.2, 371]
    assert first.scenarios[0] == "ParkingExit"
    assert [values["sun_altitude_angle"] for _, values in first.weather] == [90, 15]
