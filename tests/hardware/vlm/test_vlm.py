"""The image, the prompt, the reading of replies and the anchors: all that needs no model."""

import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foundation_helpers import scene
from realward_hardware.errors import InputError
from realward_hardware.inference.chat import EndpointError
from realward_hardware.vlm import anchors, birds_eye, question, replies
from realward_hardware.vlm.remote import RemoteDriver
from realward_hardware.vlm.serving import as_payload, served


def at(image, x, y):
    """At 192 px there are 4 to a metre, and the car is at row 168 and column 96."""
    return tuple(image[int(168 - 4 * x), int(96 - 4 * y)])


def test_the_image_has_ahead_up_and_left_on_the_left():
    actors = [(20, 10, math.pi / 2, 0, 8, 5, 2, 0), (10, -6, 0, 0, 0, 0.5, 0.5, 1)]
    image = birds_eye.draw(scene(actors=actors, signal=(30, 0, 0, 1, 0)), 192)
    assert (image.shape, image.dtype) == ((192, 192, 3), np.uint8)
    assert at(image, 0, 0) == birds_eye.OWN
    assert at(image, 20, 12) == birds_eye.VEHICLE != at(image, 22, 10)
    assert at(image, 20, 17) == birds_eye.TRAVEL != at(image, 20, 19)
    assert at(image, 10, -6) == birds_eye.PEDESTRIAN
    assert at(image, 30, 0) == (255, 0, 0)
    assert at(image, 15, 1) == birds_eye.ROUTE
    assert at(image, 20, -10) == birds_eye.GROUND
    # Half the limit, whose tick is 38.4 m from the bottom.
    assert at(image, 12.5, 23) == birds_eye.GAUGE != at(image, 14, 23)


def test_masked_actors_and_served_stop_signs_are_not_drawn():
    hidden = scene(actors=[(20, 0, 0, 0, 0, 5, 2, 0)], signal=(3, 0, 0, 0, 0))
    hidden["actors_mask"][:] = False
    assert np.array_equal(birds_eye.draw(hidden), birds_eye.draw(scene()))


@pytest.mark.parametrize(
    ("aside", "share"), [(0, 0.5), (0.4, 0.75), (-0.1, 0.4375), (3, 1), (-3, 0)]
)
def test_the_close_up_shows_centimetres(aside, share):
    corner = birds_eye.draw(scene(aside=aside))[96:, 96:, 1]
    assert 1 - corner.mean() / 255 == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize(
    ("curvature", "junction", "command"),
    [
        (0.05, range(3, 14), "turn left"),
        (-0.05, range(3, 14), "turn right"),
        (0.005, range(3, 14), "go straight"),
        (0.05, range(10, 21), "follow lane"),
        (0.05, (), "follow lane"),
    ],
)
def test_commands_at_junctions(curvature, junction, command):
    seen = question.situation(scene(curvature=curvature, junction=junction), 32)
    assert question.COMMANDS[seen.command] == command


@pytest.mark.parametrize(("slant", "command"), [(0.1, "change left"), (-0.1, "change right")])
@pytest.mark.parametrize("lane", [1.0, -1.0], ids=["lane on the left", "lane on the right"])
def test_a_lane_change_keeps_its_side_through_both_halves(slant, command, lane):
    values = scene()
    values["lanes"][1] = 0, lane, -slant, 3.5
    assert question.COMMANDS[question.situation(values, 32).command] == command


def test_a_ready_image_is_resized_and_gets_the_camera_prompt():
    image = np.zeros((48, 80, 3), np.uint8)
    image[:, :40, 0] = 255
    seen = question.situation({"image": image, "speed": 7.4}, 32)
    assert (seen.image.getpixel((3, 20)), seen.image.getpixel((28, 20))) == ((255, 0, 0), (0, 0, 0))
    assert "7 m/s" in replies.prompt(seen) and birds_eye.LEGEND not in replies.prompt(seen)
    turning = question.situation(question.from_image(image, -0.04, question.LEFT), 32)
    assert replies.prompt(turning, "{speed} {command} {0.__class__}") == "0 turn left {0.__class__}"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"speed": math.nan}, "speed"),
        ({"speed": "fast"}, "speed"),
        ({"route": np.zeros((3, 6))}, "route"),
        ({"actors": np.full((16, 8), 1e30)}, "actors"),
        ({"image": np.zeros((8, 8), np.uint8)}, "RGB"),
        ({"image": np.zeros((8, 8, 3), np.uint8), "command": 6}, "command"),
    ],
)
def test_a_malformed_question_fails_alone(change, named):
    model = served(lambda seen: [{"speed": each.speed} for each in seen], 32)
    before, bad, after = model([scene(speed=1), scene() | change, scene(speed=2)])
    assert (before, after) == ({"speed": 1}, {"speed": 2})
    assert isinstance(bad, InputError) and named in str(bad)


@pytest.mark.parametrize("text", ["-1.5 +10", " -1.5, 10.\n", "-1.50 10.0"])
def test_a_reply_is_metres_per_second_squared_and_degrees_to_the_left(text):
    assert replies.parse(text).action == pytest.approx((-1.5, 0.174533))


@pytest.mark.parametrize(
    ("problem", "texts"),
    [
        ("unparsable", ["", "1", "1 2 3", "go 1 2", "1 2 left", "1e0 2", "1_0 2", "٣ 2", "1.5.2"]),
        ("unparsable", ["1 2" + " " * 10**6, "__import__('os') 2"]),
        ("not_finite", ["nan 0", "0 NaN", "-inf 0", "0 Infinity"]),
        ("out_of_range", ["3.1 0", "-8.5 0", "0 41", "0 -41", "9" * 150 + " 0"]),
    ],
)
def test_bad_replies_give_no_action(problem, texts):
    for reply in map(replies.parse, texts):
        assert (reply.action, reply.problem) == (None, problem), reply.text
        assert len(reply.text) <= replies.MAX_CHARACTERS


@given(
    st.text()
    | st.text("0123456789+-., nainf")
    | st.builds("{:f} {:f}".format, st.floats(), st.floats())
)
def test_any_text_gives_a_possible_action_or_a_problem(text):
    reply = replies.parse(text)
    if reply.action is None:
        assert reply.problem in replies.PROBLEMS
    else:
        assert reply.problem is None
        assert -8 <= reply.action[0] <= 3 and abs(reply.action[1]) <= 0.7


@given(st.floats(-8, 3), st.floats(-0.7, 0.7) | st.floats(-0.05, 0.05))
def test_a_formatted_action_reads_back_near_it_and_with_its_anchor(acceleration, steering):
    action = replies.parse(replies.format_action((acceleration, steering))).action
    assert abs(action[0] - acceleration) <= 0.5 and abs(action[1] - steering) <= 0.0175
    assert anchors.of_action(*action) == anchors.of_action(acceleration, steering)


@pytest.mark.parametrize(
    ("text", "cap"),
    [("-1.5 0", 7.0), ("-4.9 0", 0.0), ("0 0", math.inf), ("2 0", math.inf), ("stop", math.nan)],
)
def test_advice_is_the_speed_after_two_seconds_of_braking(text, cap):
    payload = as_payload(replies.parse(text), question.situation(scene(speed=10), 32))
    assert payload["speed_cap"] == pytest.approx(cap, nan_ok=True)
    assert ("action" in payload) != ("problem" in payload)


@pytest.mark.parametrize(
    ("acceleration", "steering", "words"),
    [
        (-4.1, 0.22, "braking hard and turning sharply left"),
        (-4.0, 0.2, "braking and turning left"),
        (-0.3, 0.03, "idling and going straight"),
        (0.2, -0.04, "accelerating gently and turning right"),
        (1.0, -0.7, "accelerating and turning sharply right"),
        (2.5, 0.0, "accelerating fast and going straight"),
    ],
)
def test_an_action_names_its_anchor(acceleration, steering, words):
    texts = anchors.texts(anchors.context(question.CHANGE_LEFT, 2.0))
    opening = "Change to the left lane. The car is at moderate speed."
    assert texts[anchors.of_action(acceleration, steering)] == f"{opening} It is {words}."


def test_there_are_720_anchors_and_neighbours_are_not_negatives():
    assert len({text for context in range(24) for text in anchors.texts(context)}) == 720
    assert [anchors.context(0, speed) for speed in (0.09, 0.1, 2.0, 4.5)] == [0, 1, 2, 3]

    def spared(*action):
        return set(np.flatnonzero(~anchors.NEGATIVES[anchors.of_action(*action)]))

    assert spared(0, 0) == {anchors.of_action(0, 0)}
    assert spared(1, 0.1) == {anchors.of_action(a, s) for a in (0.5, 1, 3) for s in (0.1, 0.5)}
    assert spared(3, 0) == {anchors.of_action(a, 0) for a in (1, 3)}
    assert spared(-8, -0.5) == {anchors.of_action(a, s) for a in (-8, -1) for s in (-0.1, -0.5)}


def test_remote_replies_keep_their_order_and_a_failed_request_fails_alone():
    class Client:
        def ask(self, prompt, images, max_tokens):
            assert images[0].shape == (64, 64, 3)
            if prompt == "2":
                raise EndpointError("away")
            return f"{prompt} 0"

    answers = RemoteDriver(Client(), 64, "{speed}")([scene(speed=v) for v in (1, 2, 3, 4)])
    assert [answers[0].action, answers[2].action] == [(1, 0), (3, 0)]
    assert isinstance(answers[1], EndpointError) and answers[3].problem == "out_of_range"


def test_the_remote_model_needs_no_torch():
    code = "import sys, realward_hardware.vlm.remote; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
