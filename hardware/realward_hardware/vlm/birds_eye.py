"""A bird's-eye image of a driving scene, drawn from the car's channels with its heading up.

Tuned models know only this image. Raise VERSION with any change to it.
"""

import numpy as np
from PIL import Image, ImageDraw

from realward_hardware.channels import Array, Values
from realward_hardware.robots import car

VERSION = 1
AHEAD, BEHIND = 42.0, 6.0  # m
SIDE = AHEAD + BEHIND
# Steering turns on centimetres, which are less than a pixel. So one corner has a close-up.
CLOSE_UP_LENGTH, CLOSE_UP_WIDTH, CLOSE_UP_SHARE = 8.0, 1.6, 0.25  # m, m, of the image's side
OWN_SIZE = (4.9, 2.0)  # m; no channel gives the car's own length and width
PEDESTRIAN_SIZE = 1.4  # m, enlarged so as to be seen
TRAVEL_SECONDS = 1.0  # the line in front of whatever moves
GAUGE_WIDTH, GAUGE_LIMIT = 2.0, 0.8  # m; the share of its height at which the speed limit lies
OVERSAMPLING = 4  # Pillow does not smooth edges, so it draws larger and shrinks

GROUND, LANE, ROUTE, CENTRE_LINE = (0, 0, 0), (60, 60, 60), (130, 130, 130), (200, 200, 200)
OWN, VEHICLE, PEDESTRIAN, TRAVEL = (255, 255, 255), (0, 90, 255), (255, 0, 255), (0, 255, 255)
GAUGE, LEFT_OF_ROUTE, RIGHT_OF_ROUTE = (255, 200, 150), (200, 255, 200), (110, 0, 160)
SIGNALS = ((0, 220, 0), (255, 230, 0), (255, 0, 0), (255, 130, 0))  # green, yellow, red, stop sign
LEGEND = (
    "The picture shows the road from above. You drive the white car at the bottom, heading up. "
    "Your route is the light grey band, and other lanes are dark. Vehicles are blue and "
    "pedestrians magenta, with a cyan line for 1 s of travel. A bar across the route is a green, "
    "yellow or red light, or a stop sign if orange. The bar at the left edge is your speed, and "
    "the tick on it the limit. The square at the bottom right magnifies the 8 m ahead of you: it "
    "is pale left of the route's centre, and purple right of it."
)

Colour = tuple[int, int, int]


class _Canvas:
    """An image to draw on, at positions given as x + iy in metres, in the car's frame."""

    def __init__(self, pixels: int, ahead: float, length: float, width: float) -> None:
        self.image = Image.new("RGB", (pixels, pixels), GROUND)
        self._pen, self._corner = ImageDraw.Draw(self.image), complex(ahead, width / 2)
        self._scale = pixels / np.array([width, length])

    def polygon(self, corners: Array, colour: Colour) -> None:
        inward = self._corner - corners
        pixels = self._scale * np.column_stack([inward.imag, inward.real])
        self._pen.polygon(pixels.ravel().tolist(), colour)

    def box(
        self, at: complex, facing: complex, length: float, width: float, colour: Colour
    ) -> None:
        corners = np.array([1, 1, -1, -1]) * length / 2 + np.array([1j, -1j, -1j, 1j]) * width / 2
        self.polygon(at + facing * corners, colour)

    def band(self, places: Array, directions: Array, widths: Array | float, colour: Colour) -> None:
        aside = 0.5j * directions * widths
        self.polygon(np.concatenate([places + aside, (places - aside)[::-1]]), colour)


def draw(channels: Values, size: int = 128) -> Array:
    """Draw one car's channels as a (size, size, 3) uint8 RGB image."""
    canvas, route = _Canvas(size * OVERSAMPLING, AHEAD, SIDE, SIDE), channels["route"]
    places, directions = route[:, 0] + 1j * route[:, 1], np.exp(1j * route[:, 2])
    _draw_lanes(canvas, channels, places, directions)
    canvas.band(places, directions, route[:, 3], ROUTE)
    canvas.band(places, directions, 0.3, CENTRE_LINE)
    along = car.ROUTE_SPACING * np.arange(len(route))
    for distance, *showing in channels["signals"][channels["signals_mask"].astype(bool)]:
        if max(showing) > 0:  # a stop sign at which the car has stood shows nothing
            at, facing = np.interp(distance, along, places), np.interp(distance, along, directions)
            at += facing * min(distance, 0)
            canvas.box(complex(at), complex(facing), 1.5, 7.0, SIGNALS[int(np.argmax(showing))])
    canvas.box(0, 1, *OWN_SIZE, OWN)
    _draw_actors(canvas, channels["actors"][channels["actors_mask"].astype(bool)])
    _draw_gauge(canvas, float(channels["speed"][0]), float(route[0, 4]))
    _draw_close_up(canvas, places, directions)
    return np.array(canvas.image.reduce(OVERSAMPLING))


def _draw_lanes(canvas: _Canvas, channels: Values, places: Array, directions: Array) -> None:
    """Draw each lane parallel to the route, since it is known only at a few stations."""
    reach = round(car.LANE_STATIONS[1] / car.ROUTE_SPACING / 2)
    for row in np.flatnonzero(channels["lanes_mask"]):
        x, y, _, width = channels["lanes"][row]
        point = round(car.LANE_STATIONS[row // 3] / car.ROUTE_SPACING)
        offset = ((complex(x, y) - places[point]) / directions[point]).imag
        near = slice(max(point - reach, 0), point + reach + 1)
        canvas.band(places[near] + 1j * offset * directions[near], directions[near], width, LANE)


def _draw_actors(canvas: _Canvas, actors: Array) -> None:
    for x, y, heading, vx, vy, length, width, is_pedestrian in actors:
        at, facing, travel = complex(x, y), np.exp(1j * heading), complex(vx, vy) * TRAVEL_SECONDS
        if abs(travel) > 0.5:  # below that, it is the sensor's noise
            canvas.box(at + travel / 2, travel / abs(travel), abs(travel), 0.5, TRAVEL)
        if is_pedestrian:
            canvas.box(at, facing, PEDESTRIAN_SIZE, PEDESTRIAN_SIZE, PEDESTRIAN)
        else:
            canvas.box(at, facing, length, width, VEHICLE)


def _draw_gauge(canvas: _Canvas, speed: float, limit: float) -> None:
    foot, full = complex(-BEHIND, (SIDE - GAUGE_WIDTH) / 2), GAUGE_LIMIT * SIDE
    height = min(max(speed, 0.0) / max(limit, 1.0) * full, SIDE)
    canvas.box(foot + height / 2, 1, height, GAUGE_WIDTH, GAUGE)
    canvas.box(foot + full, 1, 0.5, 2 * GAUGE_WIDTH, OWN)


def _draw_close_up(canvas: _Canvas, places: Array, directions: Array) -> None:
    pixels = round(CLOSE_UP_SHARE * canvas.image.width)
    close_up = _Canvas(pixels, CLOSE_UP_LENGTH, CLOSE_UP_LENGTH, CLOSE_UP_WIDTH)
    close_up.box(0, 1, SIDE, SIDE, LEFT_OF_ROUTE)
    near = round(CLOSE_UP_LENGTH / car.ROUTE_SPACING) + 2
    line = np.append(places[0] - car.ROUTE_SPACING * directions[0], places[:near])
    beyond = line[-1] + SIDE  # a route that turns away leaves all that is ahead on one side
    right = np.array([beyond, beyond - 2j * SIDE, line[0] - 2j * SIDE])
    close_up.polygon(np.append(line, right), RIGHT_OF_ROUTE)
    canvas.image.paste(close_up.image, (canvas.image.width - pixels,) * 2)
