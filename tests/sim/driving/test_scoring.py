import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import realward, result_of, shared
from realward_hardware.errors import InputError
from realward_sim.driving import results_file, scoring
from realward_sim.driving.records import Infraction, RouteRecord
from realward_sim.driving.scoring import RULES

SAMPLE = "driving/results/sample_result.json"
CAR, SLOW = "collisions_vehicle", "min_speed_infractions"


def route(*kinds, completion=100.0, outside=0.0):
    """Events far apart in place and time. A slow quarter is at half the traffic's speed."""
    events = [
        Infraction(kind, (50.0 * i, 7.0, 0.0), 20.0 * i, speed=5.0, actor=i + 1, speed_ratio=0.5)
        for i, kind in enumerate(kinds)
    ]
    return RouteRecord("3", 1000.0, completion, outside, infractions=events)


@pytest.mark.parametrize(
    ("record", "expected"),  # under 1.0, 2.0, 2.1 and longest6
    [
        (route(), (100, 100, 100, 100)),
        (route(CAR, "red_light", completion=80), (33.6, 33.6, 38.0952, 33.6)),
        (route("stop_infraction", "stop_infraction"), (64, 64, 66.6667, 100)),
        (route("collisions_pedestrian", "collisions_layout"), (32.5, 32.5, 38.4615, 32.5)),
        (
            route("scenario_timeouts", "yield_emergency_vehicle_infractions"),
            (100, 49, 55.5556, 100),
        ),
        (route(SLOW, SLOW), (100, 72.25, 71.4286, 100)),
        (route("vehicle_blocked", CAR, completion=50, outside=100), (24, 24, 23.5294, 24)),
    ],
)
def test_scores_worked_by_hand(record, expected):
    names = ("1.0", "2.0", "2.1", "longest6")
    found = [scoring.scores(record, RULES[name]).driving_score for name in names]
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("hits", "first", "second"),  # each hit is (metres, seconds, speed, actor)
    [
        ([(0, 0, 5, 1), (2.9, 9, 5, 2)], 1, 1),
        ([(0, 0, 5, 1), (4, 9, 5, 2)], 2, 1),
        ([(0, 0, 5, 1), (5.1, 1, 5, 2)], 2, 2),
        ([(0, 0, 5, 1), (20, 4.9, 5, 1), (25, 5.1, 5, 1)], 2, 2),  # a repeat does not add time
        ([(0, 0, 5, 0), (20, 1, 5, 0)], 2, 2),  # two pieces of scenery
        ([(0, 0, 0.05, 1)], 1, 0),
        ([(0, 0, 5, 1), (50, 20, 5, 2), (0, 60, 5, 3)], 3, 3),
    ],
)
def test_repeated_collisions(hits, first, second):
    events = [Infraction(CAR, (x, 0.0, 0.0), *rest) for x, *rest in hits]
    record = RouteRecord("0", 100.0, 100.0, infractions=events)
    assert [len(scoring.counted(record, RULES[name])) for name in ("1.0", "2.1")] == [first, second]


def test_time_limits():
    assert [rules.time_limit(101.0) for rules in RULES.values()] == [85, 300, 300, 85, 200]


def test_each_layout_has_its_own_overall_figures():
    records = [route("red_light"), route("red_light", "route_dev", completion=25, outside=50)]
    assert scoring.metrics(records, RULES["1.0"])["red_light_per_km"] == pytest.approx(1.6)
    first = results_file.to_json(records, RULES["1.0"])
    assert first["values"][:3] + first["values"][6:7] == ["42.000", "62.500", "0.630", "5.000"]
    entry = first["_checkpoint"]["records"][1]
    assert entry["status"] == "Failed - Agent deviated from the route"
    assert entry["infractions"]["route_dev"][0].endswith("at (x=50.0, y=-7.0, z=0.0)")
    second = results_file.to_json([*records, route()], RULES["2.0"])
    table = dict(zip(second["labels"], second["values"], strict=True))
    assert (table["Red lights infractions"], table["Off-road infractions"]) == ("0.889", "0.05")
    entry = second["_checkpoint"]["records"][2]
    assert (entry["status"], entry["route_id"]) == ("Perfect", "RouteScenario_3_rep0")


events = st.builds(
    Infraction,
    kind=st.sampled_from([kind for kind in scoring.KINDS_2 if kind != "outside_route_lanes"]),
    position=st.tuples(*[st.floats(-8, 8)] * 3),
    seconds=st.floats(0, 20),
    speed=st.floats(0, 1),
    actor=st.integers(0, 2),
    speed_ratio=st.floats(0, 1.2),
)
records = st.builds(
    RouteRecord,
    name=st.just("0"),
    length=st.floats(1, 1e4),
    completion=st.floats(0, 100).map(lambda value: round(value, 6)),
    outside_lanes=st.floats(0, 50).map(lambda value: round(value, 4)),
    infractions=st.lists(events, max_size=6),
)


@given(st.lists(records, min_size=1, max_size=2), st.sampled_from(list(RULES.values())))
def test_what_is_written_reads_back_to_the_same_figures(written, rules):
    text = json.dumps(results_file.to_json(written, rules), allow_nan=False)
    read = results_file.from_json(json.loads(text), "file")
    assert read.generation == rules.generation
    expected = scoring.metrics(written, rules)
    assert scoring.metrics(read.records, rules) == pytest.approx(expected, abs=1e-8, nan_ok=True)


@given(st.data())
def test_a_damaged_file_is_scored_or_refused(data):
    node = content = results_file.to_json([route(CAR, SLOW, outside=3)], RULES["2.0"])
    for key in ("_checkpoint", "records", 0)[: data.draw(st.integers(0, 3))]:
        node = node[key]
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (node[key] and isinstance(node[key], dict | list) and data.draw(st.booleans())):
            break
        node = node[key]
    node[key] = data.draw(
        st.sampled_from([None, -5, 10**400, float("nan"), "x", [], [1], {}, True])
    )
    try:
        found = results_file.from_json(content, "file")
    except InputError as error:
        assert str(error).startswith("file")
    else:
        assert 0 <= scoring.metrics(found.records, RULES["2.0"])["driving_score"] <= 100


def test_the_sample_is_reproduced_without_its_stored_scores(tmp_path):
    content = json.loads(shared(SAMPLE).read_text())
    entries = content["_checkpoint"]["records"]
    stored = [entry["scores"]["score_composed"] for entry in entries]
    for entry in entries:
        entry["scores"] |= {"score_composed": 1.0, "score_penalty": 0.01}
    (tmp_path / "a, b.json").write_text(json.dumps(content), encoding="utf-16")
    assert realward("score", "results=a, b.json", "rules=1.0", "out=out") == 0
    assert result_of("out")["metrics"]["routes"] == 60
    assert result_of("out")["metrics"]["driving_score"] == pytest.approx(50.75365, abs=1e-3)
    written = json.loads((tmp_path / "out/results.json").read_text())
    again = [entry["scores"]["score_composed"] for entry in written["_checkpoint"]["records"]]
    assert again == pytest.approx(stored, abs=0.006)
    assert (written["values"][1:3], written["labels"]) == (["66.576", "0.780"], content["labels"])


def test_an_unfinished_file_shows_its_rules_and_what_is_missing(tmp_path):
    content = results_file.to_json([route(CAR, "red_light", completion=80)], RULES["2.1"], total=4)
    (tmp_path / "r.json").write_text(json.dumps(content))
    script = "import sys; from realward import cli; cli.run(sys.argv[1:]); print(*sys.modules)"
    words = [sys.executable, "-c", script, "score", "results=r.json", "out=out"]
    assert not {"torch", "warp"} & set(subprocess.check_output(words, text=True).split())
    result = result_of("out")
    assert (result["config"]["rules"], result["metrics"]["routes_missing"]) == ("2.1", 3)
    assert "9.524" in result["notes"][1]


def test_bench2drives_merged_results_count_220_routes_and_no_slowness(tmp_path):
    driven = [route(SLOW, SLOW), route(CAR, SLOW), route(SLOW, completion=60)]
    records = results_file.to_json(driven, RULES["2.0"])["_checkpoint"]["records"]
    for record, score in zip(records, (100, 60, 60), strict=True):
        record["scores"]["score_composed"] = score
    merged = {"_checkpoint": {"records": records}, "driving score": 1.0, "eval num": 3}
    (tmp_path / "merged.json").write_text(json.dumps(merged))
    assert realward("score", "results=merged.json", "out=out") == 0
    result = result_of("out")
    names = ("driving_score", "routes_missing", "driving_score_of_all_routes", "success_rate")
    assert [result["metrics"][name] for name in names] == pytest.approx([220 / 3, 217, 1, 1 / 3])
    assert result["config"]["rules"] == "bench2drive" and "217 are missing" in result["notes"][1]


def test_bad_input_is_named(tmp_path, refused):
    content = results_file.to_json([route(SLOW)], RULES["2.0"])
    text = json.dumps(content)
    for damaged, message in [
        (text[:-40], "r.json is not valid JSON"),
        ("[" * 100_000, "r.json is not valid JSON"),
        (text.replace("50.0%", "half"), "records[0].infractions.min_speed_infractions gives no"),
        (text.replace(SLOW, "min_speed_infraction"), f"Did you mean '{SLOW}'"),
        (text.replace('"score_composed": 85', '"score_composed": 15'), "rules=2.0 or rules=2.1"),
    ]:
        (tmp_path / "r.json").write_text(damaged)
        assert message in refused("score", "results=r.json")
    assert "1.0, 2.0, 2.1, longest6" in refused("score", "results=r.json", "rules=3")
    assert "results=FILE" in refused("score")
    assert "absent.json is not a file" in refused("score", "results=absent.json")
