"""Small OpenDRIVE maps, written piece by piece."""

import cmath
import math


def cubic(tag, start, a, b=0, c=0, d=0):
    key = "sOffset" if tag in ("width", "border") else "s"
    return f'<{tag} {key}="{start}" a="{a}" b="{b}" c="{c}" d="{d}"/>'


def lane(number, more="", kind="driving", width=4, before=None, after=None):
    links = "".join(
        f'<{tag} id="{target}"/>'
        for tag, target in (("predecessor", before), ("successor", after))
        if target is not None
    )
    size = cubic("width", 0, width) if width else ""
    return number, f'<lane id="{number}" type="{kind}"><link>{links}</link>{size}{more}</lane>\n'


def section(*lanes, s=0):
    left = "".join(text for number, text in lanes if number > 0)
    right = "".join(text for number, text in lanes if number < 0)
    centre = '<center><lane id="0" type="none"/></center>'
    return f'<laneSection s="{s}"><left>{left}</left>{centre}<right>{right}</right></laneSection>\n'


def link(tag, target, contact=None):
    """To a road if it has a contact point, and otherwise to a junction."""
    kind = f'"road" contactPoint="{contact}"' if contact else '"junction"'
    return f'<{tag} elementId="{target}" elementType={kind}/>'


def road(name, lanes=None, length=100, start=0j, heading=0, shape="<line/>", **parts):
    """`parts` are links, more (other children), junction and rule."""
    return (
        f'<road id="{name}" length="{length}" junction="{parts.get("junction", -1)}" '
        f'rule="{parts.get("rule", "RHT")}">\n<link>{parts.get("links", "")}</link>\n'
        f'<planView><geometry s="0" x="{start.real}" y="{start.imag}" hdg="{heading}" '
        f'length="{length}">{shape}</geometry></planView>\n'
        f"<lanes>{lanes or section(lane(1), lane(-1))}</lanes>{parts.get('more', '')}</road>\n"
    )


def document(*parts):
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<OpenDRIVE>\n{"".join(parts)}</OpenDRIVE>\n'


def signals(*records):
    return f"<signals>{''.join(records)}</signals>"


def signal(name, s, orientation="+", kind="1000001", lanes=None):
    valid = f'<validity fromLane="{lanes[0]}" toLane="{lanes[1]}"/>' if lanes else ""
    placed = f'id="{name}" s="{s}" t="0" orientation="{orientation}"'
    if kind is None:
        return f"<signalReference {placed}>{valid}</signalReference>"
    dynamic = "yes" if kind.startswith("1000") else "no"
    return f'<signal {placed} type="{kind}" dynamic="{dynamic}">{valid}</signal>'


ARMS = {"W": 1, "S": 1j, "E": -1, "N": -1j}  # the direction in which each runs into the junction


def ways(junction, turns, centre=0j, rename=None, more=None, inside=""):
    """A junction 20 m across. A turn such as "WN" is the road from arm W to arm N.

    Arms end at the junction. `rename` maps one to (road, contact point) to use another road.
    """
    roads, connections = "", ""
    for turn in turns:
        (source, source_end), (goal, goal_end) = (
            (rename or {}).get(arm, (arm, "end")) for arm in turn
        )
        incoming, outgoing = (-1 if source_end == "end" else 1), (1 if goal_end == "end" else -1)
        angle = cmath.phase(-ARMS[turn[1]] / ARMS[turn[0]])
        roads += road(
            junction + turn,
            section(lane(-1, before=incoming, after=outgoing)),
            5 * math.pi if angle else 20,
            centre - 10 * ARMS[turn[0]],
            cmath.phase(ARMS[turn[0]]),
            f'<arc curvature="{angle / (5 * math.pi)}"/>',
            links=link("predecessor", source, source_end) + link("successor", goal, goal_end),
            junction=junction,
            more=(more or {}).get(junction + turn, ""),
        )
        connections += (
            f'<connection incomingRoad="{source}" connectingRoad="{junction}{turn}" '
            f'contactPoint="start"><laneLink from="{incoming}" to="-1"/></connection>'
        )
    return f'{roads}<junction id="{junction}">{connections}{inside}</junction>\n'


def arm(side, junction, centre=0j, name=None, more=""):
    start, heading = centre - 60 * ARMS[side] + 0j, cmath.phase(ARMS[side])
    links = link("successor", junction)
    return road(name or side, None, 50, start, heading, links=links, more=more)


def crossroads(turns=None, more=None, inside="", after=""):
    """Four arms of 50 m around junction J. `more` adds children to roads, by their ids."""
    turns = turns or [a + b for a in ARMS for b in ARMS if a != b]
    arms = [arm(side, "J", more=(more or {}).get(side, "")) for side in ARMS]
    return document(*arms, ways("J", turns, more=more, inside=inside), after)
