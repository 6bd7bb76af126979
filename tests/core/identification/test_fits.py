"""Fits of twins whose values are hidden and of real logs, and their way back into training."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
import yaml

import scaled_down
from helpers import (
    BRIEF,
    QUICK,
    TINY_PPO,
    experiment,
    final_state,
    leaves,
    realward,
    result_of,
    shared,
)
from realward.families.car.fit_model import CarModel
from realward.identification.fit_file import Fit
from realward.identification.joint_model import JointModel
from realward.identification.log import Log, Signal, control_of
from realward_hardware.channels import Channel
from realward_hardware.drivers.car.driver import COMMANDS
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.recording import open_recorder

FIGURE_EIGHT = "flight/B3_figure8_fast_rep1.csv"
POLICIES = {"crazyflie": "crazyflie", "go2": "go2", "so101": "so101", "car": "carl"}
# What must be identified; and a key of training with the parameter that it is centred on.
EXPECTED = {
    "crazyflie": ("thrust_per_mass drag torque_per_inertia_roll", "robot.lag_up", "lag_up"),
    "go2": ("damping_gain friction armature", "task.randomisation.stiffness", "stiffness_gain"),
    "so101": ("stiffness_gain armature", "task.randomise.servos.damping_gain", "damping_gain"),
    "car": (
        "wheelbase steering_offset steering_lag max_braking",
        "robot.acceleration_gain",
        "acceleration_gain",
    ),
}


def identified(*words, out="fit"):
    assert realward("identify", *words, "threads=1", f"out={out}") == 0
    return json.loads(Path(out, "parameters.json").read_text())


@pytest.mark.parametrize(
    "robot",
    ["crazyflie", pytest.param("go2", marks=pytest.mark.alone), "so101", "car"],
)
@pytest.mark.slow
def test_a_hidden_twin_is_found_and_training_is_centred_on_it(robot, hidden_robots, monkeypatch):
    if robot == "go2":
        pytest.importorskip("cyclonedds")
    monkeypatch.setattr(JointModel, "most_seconds", 10.0)
    drawn = hidden_robots.ROBOTS[robot](np.random.default_rng(1), Path("log").absolute())
    found, (names, key, centre) = identified(f"robot={robot}", *drawn.words), EXPECTED[robot]
    for name in (*names.split(), centre, "delay"):
        truth, (low, high) = drawn.truth[name], found[name]["interval"]
        allowed = drawn.control_step if name == "delay" else 0.1 * abs(truth)
        assert found[name]["value"] == pytest.approx(truth, abs=allowed), name
        assert low <= truth <= high, name
    metrics = result_of("fit")["metrics"]
    assert metrics["fitted_error"] < metrics["nominal_error"] / 2
    assert "data:image/png" in Path("fit/report.html").read_text()

    low, high = scaled_down.validated(["train", "fit=fit"])[key]
    assert low < drawn.truth[centre] < high < 2.5 * low
    twin = scaled_down.validated(["rehearse", f"policy={POLICIES[robot]}", "fit=fit"])
    driver = 1 / 90 if robot == "so101" else 0
    assert twin["twin.delay"] + driver == pytest.approx(found["delay"]["value"], abs=1e-4)
    trained = scaled_down.run(["train", "fit=fit", "out=run"], None)
    assert result_of(trained)["metrics"]["env_steps"] > 0


@pytest.mark.slow
def test_a_gentle_flight_on_uneven_rotors_is_fitted_without_bias(hidden_robots, refused):
    words = ["policy=crazyflie", "twin.changes.mass=0.0335", "record=true", "seed=7919"]
    words = ["robot=crazyflie", f"log={hidden_robots.rehearsed(Path('flight'), *words)}"]
    found = identified(*words)
    truth = {"lag_up": 0.0555, "lag_down": 0.2494, "delay": 0.008, "thrust_per_mass": 1 / 0.0335}
    truth |= {"torque_per_inertia_roll": 2973, "torque_per_inertia_pitch": 2903}
    for name, value in truth.items():
        assert found[name]["interval"][0] < value < found[name]["interval"][1], name
    assert min(x["interval"][0] for x in found.values() if x["identifiable"]) >= 0
    fit = Fit.read("fit")
    assert not found["max_thrust"]["identifiable"]
    assert not [key for key in (*fit.training, *fit.twin) if "max_thrust" in key]
    for key in ("propellers=legacy", "battery_voltage=4", "robot.thrust_gain=[1,1]"):
        assert "would have no effect" in refused("identify", *words, key)


@pytest.fixture(scope="module")
def car_log(hidden_robots, tmp_path_factory):
    folder = tmp_path_factory.mktemp("car") / "log"
    drawn = hidden_robots.car(np.random.default_rng(2), folder, seconds=50, sensed=False)
    return np.loadtxt(folder / "log.csv", delimiter=",", skiprows=1), folder, drawn.truth


def car_words(car_log, rows, name="log.csv"):
    np.savetxt(name, rows, "%.6f", ",", header="t,v,r,pedal,wheel,angle", comments="")
    return "robot=car", f"log={name}", f"columns={car_log[1]}/columns.yaml"


def test_what_a_log_cannot_tell_has_no_value_until_it_is_given(car_log):
    rows, _, truth = car_log
    blind = identified(*car_words(car_log, rows))
    assert blind["wheelbase"] == {
        "identifiable": False,
        "value": None,
        "interval": None,
        "unit": "m",
    }
    assert not blind["steering_gain"]["identifiable"]
    assert not [
        key for key in (*Fit.read("fit").training, *Fit.read("fit").twin) if "wheelb" in key
    ]
    assert blind["delay"]["interval"][0] >= 0
    assert blind["curvature_gain"]["value"] == pytest.approx(truth["curvature_gain"], rel=0.05)
    told = identified(
        *car_words(car_log, rows), f"known.wheelbase={truth['wheelbase']}", out="told"
    )
    assert told["steering_gain"]["value"] == pytest.approx(truth["steering_gain"], rel=0.05)


def test_the_held_out_part_changes_the_score_and_not_the_fit(car_log):
    rows = car_log[0]
    spoilt = rows.copy()
    spoilt[rows[:, 0] > 42, 2] += 0.05
    clean = identified(*car_words(car_log, rows))
    assert identified(*car_words(car_log, spoilt, "spoilt.csv"), out="spoilt") == clean
    errors = [result_of(out)["metrics"]["fitted_error"] for out in ("fit", "spoilt")]
    assert errors[1] > 2 * errors[0]
    identified(*car_words(car_log, rows), "validate=spoilt.csv", out="whole")
    seconds = [result_of(out)["metrics"]["fitted_seconds"] for out in ("fit", "whole")]
    assert seconds[0] == pytest.approx(0.7 * seconds[1], abs=2)


def test_a_fit_that_predicts_worse_than_the_nominal_car_is_not_offered(car_log):
    rows = car_log[0].copy()
    rows[rows[:, 0] < 36, 2] *= 0.3
    assert realward("identify", *car_words(car_log, rows), "threads=1", "out=fit") == 1
    assert "no better than no fit" in result_of("fit")["failures"][0]
    assert not Path("fit/fit.yaml").exists()


def test_a_fit_that_predicts_only_a_little_worse_is_not_offered_either(car_log):
    rows, _, truth = car_log
    rows = rows.copy()
    nominal = 1 / 2.85 / truth["curvature_gain"]
    rows[:, 2] *= np.where(rows[:, 0] < 36, 0.97 * nominal, 2 * nominal)
    assert realward("identify", *car_words(car_log, rows), "threads=1", "out=fit") == 1
    metrics = result_of("fit")["metrics"]
    assert 1 < metrics["identified_error"] / metrics["nominal_error"] < 1.25
    assert not Path("fit/fit.yaml").exists()


def test_a_cars_pedals_are_fitted_to_what_it_was_sent_and_never_to_its_policys_wishes(car_log):
    rows, _, truth = car_log
    channels = [Channel(name, (1,), "SI") for name in ("speed", "yaw_rate", *COMMANDS)]
    about = Manifest("car", None, 10, channels[:2], channels[2:], 0)
    for name in ("sent", "wished"):
        with contextlib.closing(open_recorder(f"{name}.mcap", about, channels, "driver")) as file:
            file.note_mode(0, "active")
            for time, speed, yaw_rate, pedal, wheel, _ in rows[:, :, None]:
                values = {"speed": speed, "yaw_rate": yaw_rate, "steering_angle": wheel}
                values["acceleration"] = np.maximum(pedal, 0.7 * pedal)  # it is braked harder
                if name == "sent":
                    values |= {"sent_acceleration": pedal, "sent_steering_angle": wheel}
                file.write(time[0], values)
    sent, wished = (identified("robot=car", f"log={x}.mcap", out=x) for x in ("sent", "wished"))
    low, high = sent["acceleration_gain"]["interval"]
    assert low < truth["acceleration_gain"] < high
    assert not wished["acceleration_gain"]["identifiable"]
    assert not [key for key in Fit.read("wished").training if "acceleration" in key]


def test_a_reversed_sign_is_named_and_gives_no_fit(car_log):
    words = car_words(car_log, car_log[0] * [1, 1, -1, 1, 1, 1])
    assert realward("identify", *words, "threads=1", "out=fit") == 1
    assert "Check the signs" in result_of("fit")["failures"][0]
    assert not Path("fit/fit.yaml").exists()


@pytest.mark.parametrize(
    ("change", "words", "cause"),
    [
        (lambda rows: rows * [1, 0, 0, 1, 1, 1], [], "the car never moved"),
        (lambda rows: rows * [1, 1, 1, 1, 57.3, 1], [], "Is it in deg?"),
        (lambda rows: rows[:400], [], "At least 12 s are needed"),
        (np.array, ["validate=log.csv"], "is the log itself"),
        (np.array, ["known.wheelbas=2"], "wheelbase"),
        (np.array, ["propellers=bogus", "battery_voltage=2.5"], "would have no effect"),
        (np.array, ["robot=crazyflie"], "has no angular_velocity"),
    ],
)
def test_a_log_that_cannot_be_fitted_is_refused_with_the_cause(
    car_log, refused, change, words, cause
):
    assert cause in refused("identify", *car_words(car_log, change(car_log[0])), *words, "out=fit")
    assert not Path("fit").exists()


def test_the_real_figure_eight_is_predicted_however_it_was_saved():
    header, *rows = shared(FIGURE_EIGHT).read_text().splitlines()
    lines = [header.upper(), *rows[:900], "", *rows[899:], rows[-1][:60]]
    saved = "Flight B3\r\n" + "\r\n".join(lines).replace(",", ";").replace(".", ",")
    Path("saved.csv").write_bytes(saved.encode("utf-8-sig"))
    clean = identified("robot=crazyflie", f"log={shared(FIGURE_EIGHT)}")
    assert identified("robot=crazyflie", "log=saved.csv", out="saved") == clean
    metrics = result_of("fit")["metrics"]
    assert metrics["fitted_error"] < 0.2
    assert 4 < metrics["nominal_error"] < 6
    # The firmware's thrust curve implies 42 to 45 g at this log's hover.
    assert 0.042 < 1 / clean["thrust_per_mass"]["value"] < 0.046


def test_a_real_flight_that_ends_before_take_off_never_moved(refused):
    Path("log.csv").write_text("\n".join(shared(FIGURE_EIGHT).read_text().splitlines()[:150]))
    assert "never moved" in refused("identify", "robot=crazyflie", "log=log.csv")


def saved_fit(**changes):
    Path("fit").mkdir(exist_ok=True)
    fit = Fit("quadrotor", "crazyflie", {"robot.delay": [0.02, 0.03]}, {"twin.delay": 0.025})
    Path("fit/fit.yaml").write_text(yaml.safe_dump(yaml.safe_load(fit.to_yaml()) | changes))


def test_a_run_is_fine_tuned_on_a_fit_whose_values_it_keeps(trained_run, refused):
    saved_fit()
    assert experiment("experiment=quadrotor").robot.delay != (0.02, 0.03)
    words = [*QUICK, *TINY_PPO, "steps=128", "algo.learning_rate=1e-5", "seed=5"]
    assert realward("train", "fit=fit", f"init={trained_run}", *words, "out=run") == 0
    assert result_of("run")["config"]["robot"]["delay"] == [0.02, 0.03]
    before, after = (dict(leaves(final_state(run))) for run in (trained_run, "run"))
    weights = [key for key in before if "/policy/" in key and key.endswith("weight")]
    moved = [(after[key] - before[key]).abs().max() for key in weights]
    assert 0 < max(moved) < 0.01
    assert scaled_down.validated(["train", "fit=fit", "robot.delay=[0,0]"])["robot.delay"] == [0, 0]
    assert "the robot here is go2" in refused("train", "experiment=go2", "fit=fit", *BRIEF)
    assert "the robot here is go2" in refused("rehearse", "policy=go2", "fit=fit")


def test_a_fit_in_a_config_file_is_refused_and_not_ignored(refused):
    saved_fit()
    Path("own/experiment").mkdir(parents=True)
    text = "# @package _global_\ndefaults: [quadrotor, _self_]\nfit: fit\n"
    Path("own/experiment/mine.yaml").write_text(text)
    words = ["--config-dir", "own", "experiment=mine", *QUICK, *TINY_PPO, "steps=128"]
    assert "on the command line" in refused("train", *words)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 3}, "Upgrade Realward"),
        ({"training": {"plugins": [1]}}, "may not set plugins"),
        ({"training": {"robot.mass": "${oc.env:HOME}"}}, "not a fit"),
        ({"twin": {"twin.delay": float("nan")}}, "not a number"),
        ({"kind": "boat"}, "'boat' is unknown"),
    ],
)
def test_a_fit_can_set_nothing_but_numbers_of_the_robot(changes, cause):
    saved_fit(**changes)
    with pytest.raises(InputError, match=cause):
        Fit.read("fit")


@pytest.mark.parametrize(("gain", "volts"), [(0.7, 5.0), (1.05, 7.4)])
def test_an_arms_fit_that_names_no_supply_keeps_its_stiffness(gain, volts):
    key = "task.randomise.servos.stiffness_gain"
    saved_fit(
        format_version=1,
        kind="arm",
        training={key: [gain, gain]},
        twin={"twin.joints.stiffness_gain": gain},
    )
    fit = Fit.read("fit")
    assert fit.twin["twin.voltage"] == fit.training["task.randomise.supply"][1] == volts
    gains = [fit.twin["twin.joints.stiffness_gain"], *fit.training[key]]
    assert np.multiply(gains, volts / 7.4) == pytest.approx(gain)


def test_where_the_supervisor_overrode_a_cars_pedal_is_left_out():
    time = np.arange(0, 20, 0.1)
    gaining = np.select([(time > 8) & (time < 9), (time > 13.6) & (time < 15)], [-3, 0], 1.5)
    columns = {"speed": 5 + 0.1 * gaining.cumsum(), "acceleration": 2 + 0 * time}
    columns |= {"yaw_rate": 0 * time, "steering_angle": 0 * time}
    signals = {name: Signal(time, values[:, None]) for name, values in columns.items()}

    def starts(control):
        log = Log("log", signals, control)
        return set(CarModel(experiment("experiment=carl").robot, log).trial(log).windows.starts)

    assert starts(None) - starts(control_of([(0.0, "active")])) == {7.5, 13.5}
