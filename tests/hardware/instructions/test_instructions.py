from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from realward_hardware.instructions import Repertoire, skill_asked
from realward_hardware.manifest import Manifest
from realward_hardware.robots import arm

ALL = Repertoire(("lift", "push", "place"))
REQUESTS = {
    "Can you pick the blue ball up?": "lift",
    "I\u2019d appreciate it if you picked up the red cube": "lift",
    "the red cube has to come up off the table": "lift",
    "grasp the red block on the table, then lift it up": "lift",
    "Lift up the small red cube so I can see underneath": "lift",
    "lift the cube that is red": "lift",
    "slide the red cube across the table until it's on the mat": "push",
    "mind nudging the green ball to the middle of the mat?": "push",
    "don't pick it up: take the red cube and push it onto the pad": "push",
    "I need the red cube slid over to the zone": "push",
    "pick up the red cube, move it over the bowl and drop it in": "place",
    "I want the red cube picked up and placed in the bowl": "place",
    "red cube in the bowl, please": "place",
    "if you could put the yellow can in the dish, that would be great": "place",
}
OTHERS = {
    "stop": "says to stop",
    "hold up, the red cube": "says to stop",
    "lift the red cube. Drop it": "says to stop",
    "don\u2019t touch the red cube": "what not to do",
    "lift the red cube, not the blue ball": "what not to do",
    "lift the red cube so I can say no": "what not to do",
    "no lifting the red cube": "what not to do",
    "have you lifted the red cube": "is a question",
    "...": "no words",
    "lift the red cube " + "now " * 100: "over the limit",
    **dict.fromkeys(
        [
            *("lifted the red cube", "I have the red cube in the bowl", "red cube in the bowl?"),
            *("mind the red cube", "look at the red cube", "leave the red cube in the bowl"),
            *("I want the red cube on the table", "hold the red cube over the bowl"),
            *("put the red cube next to the bowl", "get the red cube off the mat"),
            *("pick up the red cube in the bowl", "pick up the red cube and put it down"),
            *("lift the red cube and the blue ball", "lift the cube", "lift it"),
            *("push the red cube", "you can lift the red cube later", "lift the red cube \u26d4"),
        ],
        "Say it like this",
    ),
}


def manifest_of(task, algo=()):
    config = {"task": {"kind": "arm", "skills": ["lift"], **task}, "algo": dict(algo)}
    plain = Manifest("so101", "arm", 30.0, (arm.INSTRUCTION,), (arm.JOINT_TARGET,), 0)
    return replace(plain, provenance={"config": config})


def test_requests_are_read_as_their_skills():
    assert {text: skill_asked(text) for text in REQUESTS} == REQUESTS
    assert not any(map(ALL.refusal, REQUESTS))


@pytest.mark.parametrize(("text", "reason"), OTHERS.items(), ids=range(len(OTHERS)))
def test_anything_else_is_refused_with_a_reason(text, reason):
    assert reason in ALL.refusal(text)


@given(
    st.sampled_from([text for text in REQUESTS if " so I can" not in text]),
    st.sampled_from(["not", "never", "nicht", "jamais", "\u4e0d", "hardly", "tomorrow", "zzz"]),
    st.integers(0, 14),
)
def test_one_unforeseen_word_anywhere_makes_a_request_void(text, word, place):
    words = text.split()
    assert ALL.refusal(" ".join([*words[:place], word, *words[place:]]))


@given(st.text(max_size=300))
def test_arbitrary_text_is_refused_and_raises_nothing(text):
    assert ALL.refusal(text)


def test_a_policy_obeys_only_the_skills_and_sentences_that_it_was_trained_on():
    own = Repertoire.of(manifest_of({"requests": ["Open the drawer."]}, {"dataset": "demos"}))
    assert not own.refusal("could you open the drawer, please?")
    assert not own.refusal("hoist the red cube")
    assert "not trained on" in own.refusal("put the red cube in the bowl")
    assert all(map(own.refusal, ["don't open the drawer", "close the drawer", "drawer"]))
    recorded_only = manifest_of({"requests": ["wave"]}, {"dataset": "demos", "demonstrations": 0})
    assert Repertoire.of(recorded_only) == Repertoire((), ("wave",))


def test_a_policy_whose_own_sentences_were_not_noted_still_refuses_stops_and_negations():
    assert Repertoire.of(manifest_of({})) == Repertoire(("lift",))
    unknown = Repertoire.of(manifest_of({}, {"dataset": "demos"}))
    assert not unknown.refusal("open the drawer")
    assert all(map(unknown.refusal, ["stop", "don't touch the red cube", "is it open?"]))


def test_a_policy_that_names_no_supply_was_trained_at_the_rated_one():
    assert arm.trained_supply(manifest_of({"randomise": {}})) == (7.4, 7.4)
    assert arm.trained_supply(manifest_of({"randomise": {"supply": [4.5, 6]}})) == (4.5, 6)
