"""What a <signal> is, by the codes of the countries' catalogues and the habits of exporters."""

import math
import re
from xml.etree.ElementTree import Element

from realward_hardware.roads.attributes import keyword, unusable
from realward_hardware.roads.strips import UNITS

# Exporters use Germany's codes, and the MUTCD's, under any country's name.
_STOP = {"": ("206", "r1-1", "stop"), "fr": ("ab4",), "gb": ("601.1",), "nl": ("b7", "b07")}
_STOP |= {"es": ("r-2",), "se": ("b2",), "be": ("b5",), "pl": ("b-20",)}
_SPEED = {"": ("274", "274.1", "r2-1", "maxspeed", "speedlimit", "speed_limit"), "fr": ("b14",)}
_SPEED |= {"gb": ("670",), "nl": ("a1", "a01"), "es": ("r-301",), "se": ("c31",), "be": ("c43",)}
_SPEED |= {"pl": ("b-33",)}
_SPEED_END = {"": ("274.2", "278", "282"), "fr": ("b31", "b33"), "gb": ("671",)}
_SPEED_END |= {"nl": ("a2", "a02"), "es": ("r-500", "r-501"), "be": ("c45",), "pl": ("b-34",)}
_COUNTRIES = {
    **dict.fromkeys(("usa", "united states"), "us"),
    **dict.fromkeys(("uk", "gbr", "united kingdom"), "gb"),
    **{"fra": "fr", "france": "fr", "nld": "nl", "netherlands": "nl", "esp": "es", "spain": "es"},
    **{"swe": "se", "sweden": "se", "bel": "be", "belgium": "be", "pol": "pl", "poland": "pl"},
}
# Dynamic, but no light for cars: those for pedestrians, cycles and trams, warning flashers,
# and lone arrows.
_NOT_LIGHTS = {"1000002", "1000007", "1000008", "1000012", "1000013", "1000014", "1000015"}
_NOT_LIGHTS |= {"f", "w", "a"}
# As OpenStreetMap tags have it, "DE:274-30" or "DE:274[30]".
_TAG = re.compile(r"(?:([a-z]{2}):)?(.*?)(?:(?:(?<=27[48])-|(?<=274\.[12])-|\[)(\d+)\]?)?", re.S)
_FASTEST = 300 / 3.6  # m/s


def _code(signal: Element) -> tuple[str, str, str]:
    """The country, the sign's code there, and any number that is written into the code."""
    found = _TAG.fullmatch(keyword(signal, "type"))
    assert found is not None  # every part is optional
    prefix, code, written = found.groups("")
    country = prefix or keyword(signal, "country")
    country = _COUNTRIES.get(country, country)
    if country == "se" and len(code) == 1:  # the group's letter, with the number as subtype
        code += keyword(signal, "subtype")
    return country, code, written


def _is(signal: Element, codes: dict[str, tuple[str, ...]]) -> bool:
    country, code, _ = _code(signal)
    return code in codes[""] or code in codes.get(country, ())


def is_stop_sign(signal: Element) -> bool:
    """Whether a <signal> is a stop sign."""
    return _is(signal, _STOP)


def is_speed_sign(signal: Element) -> bool:
    """Whether a <signal> sets a speed limit."""
    return _is(signal, _SPEED)


def ends_speed_limit(signal: Element) -> bool:
    """Whether a <signal> ends a speed limit."""
    return _is(signal, _SPEED_END)


def is_light(signal: Element) -> bool:
    """Whether a <signal> is a traffic light for cars."""
    if any(_is(signal, codes) for codes in (_STOP, _SPEED, _SPEED_END)):
        return False
    kind = keyword(signal, "type").replace(".", "")  # the standard prints 1.000.001
    is_dynamic = keyword(signal, "dynamic") in ("yes", "true")
    return kind == "1000001" or (is_dynamic and kind not in _NOT_LIGHTS)


def speed_shown(signal: Element) -> float | None:
    """The limit on a speed sign in m/s, or None if it shows none."""
    country, code, written = _code(signal)
    value = _positive(keyword(signal, "value")) or _positive(written)
    if value is None and code != "c31":
        value = _positive(keyword(signal, "subtype"))
        # Before 2017, Germany's 274-51 to 274-63 were 10 to 130 km/h. 274-60 is taken as it is now.
        if value and code == "274" and 50 < value < 64 and value != 60 and country != "us":
            value = 10 * (value - 50)
    if value is None:
        return 30 / 3.6 if code == "274.1" else None
    unit = keyword(signal, "unit")
    if code == "c31" and not unit and value <= 12:  # C31-3 is 30 km/h
        value *= 10
    unit = unit or ("mph" if country in ("us", "gb") or code == "r2-1" else "km/h")
    if unit not in UNITS:
        raise unusable(signal, "unit", "m/s, km/h or mph")
    # No sign shows a fraction. CommonRoad's exporter writes m/s, and calls it km/h.
    in_si = any(_is_round(value / UNITS[shown]) for shown in ("km/h", "mph"))
    limit = value if in_si and value % 1 and value < 37 else value * UNITS[unit]
    if limit > _FASTEST:
        raise unusable(signal, "value", "a speed of at most 300 km/h")
    return limit


def _positive(text: str) -> float | None:
    try:
        return value if 0 < (value := float(text)) < math.inf else None
    except ValueError:
        return None


def _is_round(number: float) -> bool:
    return abs(math.remainder(number, 5)) < 0.02
