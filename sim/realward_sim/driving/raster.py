"""The bird's-eye image: heading up, the car's left on the left, and a layer for each class."""

import warp as wp

from realward_hardware.channels import Channel
from realward_hardware.roads.road_map import NONE, STOP
from realward_sim.driving.geometry import in_frame, left_of, same_level
from realward_sim.driving.grids import cell_of, points_in
from realward_sim.driving.paths import on_route, signal_state
from realward_sim.driving.settings import Raster
from realward_sim.driving.state import ABSENT, MAP_CELL, VEHICLE, Actor, Sim, World

wp.set_module_options({"enable_backward": False})

LAYERS = ("road", "route", "lane_marks", "vehicles", "pedestrians", "lights", "stop_signs")
ROAD, ROUTE, LANE_MARKS, VEHICLES, PEDESTRIANS, LIGHTS, STOP_SIGNS = range(len(LAYERS))
ROUTE_AHEAD = 150  # m
LEVELS = 5.0  # m above or below the car, beyond which a road is another level
LIGHT_SHADES = wp.constant(wp.vec3i(80, 170, 255))  # green, yellow, red


def birds_eye(raster: Raster) -> Channel:
    """Return the channel of the bird's-eye image, (layers, pixels, pixels) in uint8."""
    return Channel("birds_eye", (len(LAYERS), raster.pixels, raster.pixels), dtype="uint8")


@wp.struct
class Canvas:
    """The images of all worlds, with their scale and the car's place in them."""

    pixels: wp.array4d[wp.uint8]
    scale: float  # pixels per metre
    car_pixel: wp.vec2  # row and column


@wp.func
def paint(
    canvas: wp.ref[Canvas],
    w: int,
    car: wp.ref[Actor],
    layer: int,
    centre: wp.vec2,
    direction: wp.vec2,
    half: wp.vec2,
    shade: int,
) -> None:
    """Fill a box, given in the map's frame, at least one pixel wide."""
    middle = canvas.car_pixel - canvas.scale * in_frame(car.direction, centre - car.position)
    axis, size = in_frame(car.direction, direction), wp.max(canvas.scale * half, wp.vec2(0.5))
    reach = wp.vec2(wp.dot(size, wp.abs(axis)), wp.dot(size, wp.abs(left_of(axis))))
    low = middle - reach
    high = middle + reach
    side = canvas.pixels.shape[2]
    for row in range(wp.max(int(low[0]), 0), wp.min(int(high[0] + 1.0), side)):
        for column in range(wp.max(int(low[1]), 0), wp.min(int(high[1] + 1.0), side)):
            inside = in_frame(axis, wp.vec2(float(row) + 0.5, float(column) + 0.5) - middle)
            if wp.max(wp.abs(inside) - size) <= 0.0:
                canvas.pixels[w, layer, row, column] = wp.uint8(shade)


@wp.func
def paint_point(
    sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor], canvas: wp.ref[Canvas], point: int
) -> None:
    """Paint the road, lane marks and stop line at one map point."""
    here = sim.points[point]
    w = world.index
    across = 0.5 * here.width
    paint(canvas, w, car, ROAD, here.position, here.direction, wp.vec2(0.75, across), 255)
    if sim.lanes[here.lane].junction == NONE:
        edge, mark = across * left_of(here.direction), wp.vec2(0.5, 0.0)
        left, right = (
            wp.where(here.may_change_left, 127, 255),
            wp.where(here.may_change_right, 127, 255),
        )
        paint(canvas, w, car, LANE_MARKS, here.position + edge, here.direction, mark, left)
        paint(canvas, w, car, LANE_MARKS, here.position - edge, here.direction, mark, right)
    if here.signal != NONE:
        showing, line = signal_state(sim, world, here.signal), wp.vec2(0.5, across)
        if showing != STOP:
            paint(
                canvas, w, car, LIGHTS, here.position, here.direction, line, LIGHT_SHADES[showing]
            )
        elif car.served != here.signal:
            paint(canvas, w, car, STOP_SIGNS, here.position, here.direction, line, 255)


@wp.func
def paint_world(
    sim: wp.ref[Sim], world: wp.ref[World], car: wp.ref[Actor], canvas: wp.ref[Canvas]
) -> None:
    """Paint the roads, the route and the actors around the car."""
    w = world.index
    side = float(canvas.pixels.shape[2])
    middle = car.position + (canvas.car_pixel[0] - 0.5 * side) / canvas.scale * car.direction
    reach = wp.vec2(0.71 * side / canvas.scale + 3.0)
    low, high = cell_of(middle - reach, MAP_CELL), cell_of(middle + reach, MAP_CELL)
    for x in range(low[0], high[0] + 1):
        for y in range(low[1], high[1] + 1):
            members = points_in(sim, world.town, x, y)
            for member in range(members[0], members[1]):
                point = sim.cell_points[member]
                level = LEVELS + 0.1 * wp.length(sim.points[point].position - car.position)
                own_town = sim.lanes[sim.points[point].lane].town == world.town
                if own_town and wp.abs(sim.points[point].z - car.z) < level:
                    paint_point(sim, world, car, canvas, point)
    left = sim.routes[world.route].length - world.progress
    for k in range(wp.min(ROUTE_AHEAD, int(left) + 1)):
        spot = on_route(sim, world.route, world.progress + float(k))
        paint(canvas, w, car, ROUTE, spot.position, spot.direction, wp.vec2(0.75, 1.5), 255)
    for slot in range(1, sim.options.slots):
        other = sim.actors[w, slot]
        if other.kind != ABSENT and same_level(car, other):
            layer = wp.where(other.kind == VEHICLE, VEHICLES, PEDESTRIANS)
            shade = wp.min(127 + int(128.0 * (other.speed + 2.67) / 36.0), 255)
            paint(canvas, w, car, layer, other.position, other.direction, other.half, shade)
            travel = wp.vec2(0.5 * other.speed + other.half[0], 0.0)  # a line, a second long
            centre = other.position + 0.5 * other.speed * other.direction
            paint(canvas, w, car, layer, centre, other.direction, travel, shade)


@wp.kernel
def paint_worlds(first: int, given: Sim, image: Canvas, only_new: int) -> None:
    """Paint each world onto a blank canvas; with `only_new`, only those that have just reset."""
    sim = given
    canvas = image
    w = first + wp.tid()
    if not only_new or sim.worlds[w].step == 0:
        paint_world(sim, sim.worlds[w], sim.actors[w, 0], canvas)
