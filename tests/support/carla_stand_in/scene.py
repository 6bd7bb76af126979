"""A town of one road, askew to the axes, and the ways in which tests reach a server."""

import os
from pathlib import Path

import carla

LIVE = "REALWARD_CARLA_SERVER"  # HOST:PORT of a real server, whose world the tests will replace
_LANE = '<lane id="{}" type="{}"><width sOffset="0" a="{}" b="0" c="0" d="0"/></lane>'
ROAD = f"""<?xml version="1.0"?>
<OpenDRIVE><header revMajor="1" revMinor="4" name="Bend"/>
<road name="bend" length="400" id="1" junction="-1"><link/>
<type s="0" type="town"><speed max="40" unit="km/h"/></type>
<planView><geometry s="0" x="30" y="70" hdg="0.5" length="400"><arc curvature="0.012"/></geometry>
</planView><lanes><laneSection s="0">
<left>{_LANE.format(2, "sidewalk", 3)}{_LANE.format(1, "driving", 3.5)}</left>
<center><lane id="0" type="none"/></center>
<right>{_LANE.format(-1, "driving", 3.5)}{_LANE.format(-2, "sidewalk", 3)}</right>
</laneSection></lanes></road></OpenDRIVE>"""
MAP = carla.Map("Bend", ROAD)


def pose(s, lane=-1):
    return MAP.get_waypoint_xodr(1, lane, s).transform


def spot(s, lane=-1):
    """In CARLA's frame."""
    return [pose(s, lane).location.x, pose(s, lane).location.y]


def route_xml(name, length, town="Bend", extra=""):
    ends = [spot(100 + 3 * name), spot(100 + 3 * name + length)]
    points = "".join(f'<position x="{x}" y="{y}" z="0"/>' for x, y in ends)
    return f'<route id="{name}" town="{town}"><waypoints>{points}</waypoints>{extra}</route>'


def write_town(folder, *routes):
    """Returns the keys that name the files."""
    (folder / "Bend.xodr").write_text(ROAD)
    (folder / "routes.xml").write_text(f"<routes>{''.join(routes)}</routes>")
    return [f"task.map={folder / 'Bend.xodr'}", f"task.routes={folder / 'routes.xml'}"]


def stand_in_path():
    here = Path(__file__).parent
    return os.pathsep.join(filter(None, [str(here), str(here.parent), os.getenv("PYTHONPATH")]))
