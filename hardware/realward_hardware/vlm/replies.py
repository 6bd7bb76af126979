"""The prompt of a VLM that drives, and a strict parser of its reply."""

import math
import re
from dataclasses import dataclass

from realward_hardware.vlm import birds_eye
from realward_hardware.vlm.anchors import FULL_BRAKE, FULL_STEERING, FULL_THROTTLE, of_action
from realward_hardware.vlm.question import COMMANDS, Situation

_TASK = (
    "Your speed is {speed} m/s. Your instruction: {command}. Reply with two numbers and nothing "
    "else: the acceleration in m/s^2, from -8 to 3, and the steering angle in degrees, from -40 "
    "(right) to 40 (left). For example: -1.5 +4"
)
SCENE_PROMPT = f"{birds_eye.LEGEND} {_TASK}"
CAMERA_PROMPT = f"You drive a car, and this is the road ahead. {_TASK}"
MAX_TOKENS = 16
MAX_CHARACTERS = 200  # of a reply; the rest is not kept
PROBLEMS = UNPARSABLE, NOT_FINITE, OUT_OF_RANGE = "unparsable", "not_finite", "out_of_range"
CUT_OFF = "cut_off"  # an endpoint's reply that ran out of tokens, and is not read
ADVICE_SECONDS, CRAWL = 2.0, 0.5  # the cap is the speed after braking so long; m/s, below which 0

_NUMBER = r"([+-]?(?:\d+(?:\.\d+)?|nan|inf(?:inity)?))"
_REPLY = re.compile(rf"\s*{_NUMBER}(?:\s*,\s*|\s+){_NUMBER}\.?\s*", re.ASCII | re.IGNORECASE)

Action = tuple[float, float]
"""Acceleration in m/s², and steering angle in rad, positive to the left."""


@dataclass(frozen=True)
class Reply:
    """A model's reply: its text, and either the action that it gives or why it is unusable."""

    text: str
    action: Action | None = None
    problem: str | None = None


def prompt(seen: Situation, template: str | None = None) -> str:
    """The prompt for a situation. Of an untrusted template, only {speed} and {command} are set."""
    text = template or (SCENE_PROMPT if seen.is_drawn else CAMERA_PROMPT)
    return text.replace("{speed}", f"{seen.speed:.0f}").replace("{command}", COMMANDS[seen.command])


def format_action(action: Action) -> str:
    """`action` as a reply, rounded to 0.5 m/s² and a degree without changing its anchor."""
    widest = int(math.degrees(FULL_STEERING))
    halves = min(max(2 * action[0], -2 * FULL_BRAKE), 2 * FULL_THROTTLE)
    degrees = min(max(math.degrees(action[1]), -widest), widest)
    options = [(along / 2, across) for along in _around(halves) for across in _around(degrees)]
    anchor = of_action(*action)
    along, across = min(options, key=lambda o: bool(of_action(o[0], math.radians(o[1])) != anchor))
    return f"{along:+.1f} {across:+d}"


def _around(value: float) -> list[int]:
    return sorted((math.floor(value), math.ceil(value)), key=lambda whole: abs(whole - value))


def parse(text: str) -> Reply:
    """Parse a reply that is exactly two numbers. Nothing is picked out of prose, or clipped."""
    found = _REPLY.fullmatch(text) if len(text) <= MAX_CHARACTERS else None
    if found is None:
        return Reply(text[:MAX_CHARACTERS], problem=UNPARSABLE)
    acceleration, steering = float(found[1]), math.radians(float(found[2]))
    if not (math.isfinite(acceleration) and math.isfinite(steering)):
        return Reply(text, problem=NOT_FINITE)
    if not -FULL_BRAKE <= acceleration <= FULL_THROTTLE or abs(steering) > FULL_STEERING:
        return Reply(text, problem=OUT_OF_RANGE)
    return Reply(text, (acceleration, steering))


def speed_cap(action: Action, speed: float) -> float | None:
    """The speed limit in m/s that a braking action implies, with 0 for a stop; or else None."""
    if action[0] >= 0:
        return None
    cap = speed + action[0] * ADVICE_SECONDS
    return cap if cap >= CRAWL else 0.0
