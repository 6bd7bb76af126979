"""What the arm is told. The sentences are model-written; the paraphrases are never trained on."""

import numpy as np

from realward_sim.arm.settings import Skill

VARIANTS = 40  # per skill and object: few enough for the encoder to remember them all
_PLACES = {
    "push": ("zone", "mat", "black zone", "marked area", "target area", "dark strip", "pad"),
    "place": ("bowl", "white bowl", "dish", "container", "basket", "cup", "bin"),
}
_TRAINED = {
    "lift": (
        *("lift the {}", "pick up the {}", "raise the {}", "grab the {} and lift it"),
        *("pick the {} up", "take the {} off the table", "hold the {} in the air"),
        *("grasp the {} and raise it", "lift up the {}", "get the {} and hold it high"),
    ),
    "push": (
        *("push the {} to the {}", "slide the {} onto the {}", "push the {} into the {}"),
        *("move the {} to the {} by pushing it", "slide the {} across to the {}"),
        *("without lifting it, move the {} to the {}", "sweep the {} towards the {}"),
        "get the {} onto the {} by sliding it",
    ),
    "place": (
        *("put the {} in the {}", "place the {} in the {}", "drop the {} into the {}"),
        *("pick up the {} and put it in the {}", "move the {} into the {}"),
        *("take the {} and set it inside the {}", "lift the {} and leave it in the {}"),
        "grab the {} and bring it to the {}",
    ),
}
_MANNERS = ("{}", "{}", "please {}", "now {}", "can you {}?", "{}, please", "robot, {}.")
_PARAPHRASED = {
    "lift": (
        *("hoist the {}", "I want the {} up off the surface", "elevate that {} for me"),
        *("seize the {} and keep it aloft", "the {} should be lifted"),
    ),
    "push": (
        *("shove the {} over to the zone", "nudge that {} until it is on the mat"),
        *("I want the {} scooted to the dark patch", "the {} should be pushed to the zone"),
        "drive the {} along the table to the marked region",
    ),
    "place": (
        *("deposit the {} in the bowl", "the {} belongs in the bowl"),
        *("stow that {} inside the dish", "I want the {} to end up in the pot"),
        "transfer the {} to the white vessel",
    ),
}
_NOUNS = {
    "trained": (("cube", "block", "box"), ("ball", "sphere"), ("cylinder", "puck", "can")),
    "paraphrased": (("brick", "die"), ("orb", "marble"), ("drum", "spool")),
}


def instruction(
    random: np.random.Generator, skill: Skill, colour: str, shape: int, kind: str
) -> str:
    """Draw a sentence that asks for `skill`, of the `kind` "trained" or "paraphrased"."""
    variant = int(random.integers(VARIANTS))

    def one_of(options: tuple[str, ...], pace: int = 1) -> str:
        return options[variant // pace % len(options)]

    thing = f"{colour} {one_of(_NOUNS[kind][shape], pace=5)}"
    if kind == "paraphrased":
        return one_of(_PARAPHRASED[skill]).format(thing)
    sentence = one_of(_TRAINED[skill]).format(thing, one_of(_PLACES.get(skill, ("",))))
    return one_of(_MANNERS, pace=3).format(sentence)
