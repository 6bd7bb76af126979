"""A CommonRoad file's signs and lights, and what they mean for each lanelet."""

from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from realward_hardware.errors import InputError
from realward_hardware.roads.road_map import GREEN, NONE, RED, YELLOW
from realward_sim.driving.learned_traffic.commonroad_elements import (
    factories,
    finite,
    identity,
    reading,
)

TURNS = ("left", "straight", "right")
# In Germany (whose numbers are the format's default), the USA, Spain and France.
SPEED_SIGNS = frozenset({"274", "274.1", "R2-1", "r301", "B14"})
STOP_SIGNS = frozenset({"206", "R1-1", "r2", "AB4"})
_COLOURS = {"green": GREEN, "inactive": NONE, "yellow": YELLOW, "red": RED, "redYellow": RED}


@dataclass(frozen=True)
class Light:
    """A traffic light with a fixed cycle."""

    name: str
    turns: tuple[str, ...]  # that it governs
    offset: int  # the time step at which its cycle starts
    ends: tuple[int, ...]  # time steps into the cycle, of each phase
    colours: tuple[int, ...]  # NONE while it is dark

    def shows(self, step: int) -> int:
        """Return the light's colour at a time step."""
        moment = (step - self.offset) % self.ends[-1]
        return next(c for c, end in zip(self.colours, self.ends, strict=True) if moment < end)


@dataclass(frozen=True)
class Rules:
    """The speed limit, stop sign and lights that apply to one lanelet."""

    speed_limit: float | None  # m/s
    must_stop: bool
    lights: tuple[Light, ...]


class Signs:
    """The traffic signs and lights of a file, by id."""

    def __init__(self, root: Element, name: str) -> None:
        self._signs: dict[int, Rules] = {}
        self._lights: dict[int, Light | None] = {}
        for element in root.iterfind("trafficSign"):
            with reading(name, element):
                self._signs[identity(element)] = _sign(element)
        for element in root.iterfind("trafficLight"):
            with reading(name, element):
                self._lights[identity(element)] = _light(element)

    def rules_of(self, lanelet: Element) -> Rules:
        """Return the rules that the signs and lights set for a <lanelet>."""
        signs = _referred(lanelet, "trafficSign", self._signs)
        lights = _referred(lanelet, "trafficLight", self._lights)
        limits = [sign.speed_limit for sign in signs if sign.speed_limit]
        limits += [_speed(limit.text) for limit in lanelet.iterfind("speedLimit")]  # 2018b
        return Rules(
            min(limits, default=None),
            any(sign.must_stop for sign in signs),
            tuple(light for light in lights if light),
        )


def _referred(lanelet: Element, tag: str, known: dict[int, Any]) -> list[Any]:
    """The signs or lights that a lanelet, or its stop line, refers to."""
    wanted = sorted({identity(reference, "ref") for reference in lanelet.iter(f"{tag}Ref")})
    if missing := [number for number in wanted if number not in known]:
        raise InputError(f"the file has no <{tag}> {missing[0]}. Add it, or remove the reference.")
    return [known[number] for number in wanted]


def _speed(text: str | None) -> float:
    speed = float(finite(float(text or ""), "a speed limit"))
    if speed <= 0:
        raise InputError(f"a speed limit is {speed:g}. Give a positive one, in m/s.")
    return speed


def _sign(element: Element) -> Rules:
    parts = [(p.findtext("trafficSignID"), p) for p in element.iterfind("trafficSignElement")]
    limits = [_speed(p.findtext("additionalValue")) for code, p in parts if code in SPEED_SIGNS]
    return Rules(min(limits, default=None), any(code in STOP_SIGNS for code, _ in parts), ())


def _light(element: Element) -> Light | None:
    """Read a <trafficLight>, or return None for one that is switched off."""
    if element.findtext("active") in ("false", "0"):
        return None
    phases, offset = factories.TrafficLightCycleFactory.create_from_xml_node(element.find("cycle"))
    durations = finite([phase.duration for phase in phases], "a <duration>").astype(np.int64)
    if (durations < 0).any() or not durations.any():
        raise InputError("its <cycle> needs phases with positive durations.")
    if all(phase.state.value == "inactive" for phase in phases):
        return None
    direction = element.findtext("direction", "all").lower()
    return Light(
        element.attrib["id"],
        tuple(turn for turn in TURNS if turn in direction) or TURNS,
        offset,
        tuple(np.cumsum(durations).tolist()),
        tuple(_COLOURS[phase.state.value] for phase in phases),
    )
