"""Joins a car's driver to its topics."""

import contextlib
import math
import posixpath
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry, Path
from std_msgs.msg import String

from realward_hardware.bundle import Bundle
from realward_hardware.drivers.car.driver import CarDriver, Order
from realward_hardware.drivers.car.fit import misfit
from realward_hardware.drivers.car.navigator import Navigator
from realward_hardware.drivers.car.odometry import centre_of
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.roads.opendrive import parse_map, read_map
from realward_hardware.safety.car import CarLimits, Chassis
from realward_hardware.user_files import user_path
from realward_ros import node
from realward_ros.robots import car_messages
from realward_ros.topics import messages

MAP_FRAME = "map"
POLL_SECONDS = 0.05
SIZES = ("wheelbase", "length", "width")


def _is_real(program: node.Program) -> bool:
    return bool(program.parameter("base", "twin") != "twin")


def _require_given(program: node.Program, names: Sequence[str]) -> None:
    """The defaults are a saloon's, which would be unsafe on any other car."""
    if _is_real(program) and (missing := [n for n in names if not program.parameter(n, 0.0)]):
        raise InputError(f"A real base must be given its own {', '.join(missing)}, in m and m/s.")


def chassis_of(program: node.Program, names: Sequence[str] = SIZES) -> Chassis:
    """Return the car's chassis, of which each field in `names` is a parameter."""
    _require_given(program, SIZES)
    chassis: Chassis = program.limits(Chassis(), *names)
    return chassis


def centre_ahead(program: node.Program, chassis: Chassis) -> float:
    """Return the metres from the odometry's frame (by default the rear axle) to the centre."""
    ahead = program.parameter("centre_ahead", chassis.wheelbase / 2)
    if not abs(ahead) <= chassis.length / 2:
        raise InputError(f"centre_ahead is {ahead:g}, outside a car of {chassis.length:g} m.")
    return float(ahead)


class CarLink:
    """Feeds a car's `driver` from its topics, and publishes its orders to the base."""

    def __init__(self, program: node.Program, manifest: Manifest, dry_run: bool) -> None:
        _require_given(program, ("max_speed", *SIZES))
        chassis = self._chassis = chassis_of(program, (*SIZES, "speed_lag"))
        limits, real = program.limits(CarLimits()), _is_real(program)
        self._program, self._node = program, program.node
        self._ahead = centre_ahead(program, chassis)
        self._frame = program.parameter("map_frame", MAP_FRAME)
        # A twin's town has lights where its map has none. No real road does.
        self._invent_lights = program.parameter("synthesised_signals", not real)
        takes, topic = car_messages.base_of(program)
        kind, self._write = car_messages.base_message(takes, chassis.wheelbase)
        self._topic = self._node.resolve_topic_name(topic)
        self.driver = CarDriver(
            manifest, self._send, limits, chassis, dry_run=dry_run, address=self._topic
        )
        if real:
            self.driver.complain("fit", misfit(manifest, chassis))
        self._has_base = False  # until then, even an order to stand would fight another's
        self._orders = None if dry_run else program.publisher(kind, topic)

        steering_limit = self.driver.wants[1].high[0]
        radius = chassis.wheelbase * math.hypot(1 / math.tan(steering_limit), 0.5)
        self._navigator, self._boxes = Navigator(radius), car_messages.BoxReader(self._frame)
        self._map_text, self._route, self._stamp = "", b"", 0.0
        self._notes: tuple[str, ...] = ()
        if file := program.parameter("map", ""):
            road_map = read_map(user_path(file), synthesise_lights=self._invent_lights)
            self._navigator.use_map(lambda: road_map)
        else:
            program.subscribe(String, "map", self._on_map, node.LATCHED)
        # A latched reader hears only latched publishers, and any other misses what came before it.
        for qos in (node.LATCHED, node.OFFERED):
            program.subscribe(Path, "route", self._on_route, qos, raw=True)
        program.subscribe(Odometry, "odom", self._checked("odom", self._on_odometry))
        boxes = car_messages.MarkerArray
        program.subscribe(boxes, "obstacles", self._checked("obstacles", self._on_obstacles))
        program.subscribe(DiagnosticArray, "lights", self._on_lights)
        program.subscribe(TwistStamped, "advice", self._on_advice)
        program.stamps.keep_for(limits.max_advice_age)
        program.every(POLL_SECONDS, self._poll)
        program.every(POLL_SECONDS, self._take_base)
        self._poll()
        sys.setswitchinterval(0.0005)  # the planner's thread must give way quickly

    def _checked(self, topic: str, take: Callable[[Any], None]) -> Callable[[Any], None]:
        def receive(message: Any) -> None:
            try:
                take(message)
                problem = ""
            except InputError as error:
                problem = f"{topic} cannot be used: {error}"
            self.driver.complain(f"{topic} message", problem)

        return receive

    def _on_map(self, message: Any) -> None:
        if (text := message.data) != self._map_text:
            self._map_text = text
            self._navigator.use_map(
                lambda: parse_map(text, "the topic map", synthesise_lights=self._invent_lights)
            )

    def _on_route(self, content: bytes) -> None:
        """Even unpacking a long one would take several periods, so it is handed over as it is."""
        if content != self._route:
            self._route = content
            self._navigator.go_through(lambda: car_messages.read_path(content, self._frame))

    def _on_odometry(self, message: Any) -> None:
        car_messages.require_frame(message.header, self._frame)
        if not (stamp := car_messages.seconds_of(message.header)):
            raise InputError("it has no stamp")
        self._stamp = stamp
        with np.errstate(all="ignore"):
            frame = messages.read_odometry(message)
        ego = centre_of(frame, self._ahead, self._chassis.length, self._chassis.width)
        self.driver.see_odometry(ego, stamp)

    def _on_obstacles(self, message: Any) -> None:
        obstacles, stamp = self._boxes.read(message)
        self.driver.see_obstacles(obstacles, self._stamp if stamp is None else stamp)

    def _on_lights(self, message: Any) -> None:
        stamp = car_messages.seconds_of(message.header)
        self.driver.see_lights(car_messages.read_lights(message), stamp)

    def _on_advice(self, message: Any) -> None:
        observed_at = self._program.stamps.read_at(message.header.stamp)
        try:
            self.driver.advise(message.twist.linear.x, observed_at)
        except InputError as error:
            self._program.ignore("advice", error)

    def _poll(self) -> None:
        if (plan := self._navigator.poll()) is not None:
            self.driver.follow(plan)
            if not isinstance(plan, str) and plan.road_map.notes != self._notes:
                self._notes = plan.road_map.notes
                self._node.get_logger().info(" ".join(["Of the map:", *self._notes]))
        self.driver.complain("rival", self._rival())
        if self._orders:
            listeners = self._node.get_subscriptions_info_by_topic(self._topic)
            heard = self._orders.get_subscription_count() > sum(map(self._is_watchdog, listeners))
            self.driver.complain("link", "" if heard else f"nothing listens to {self._topic}")

    def _take_base(self) -> None:
        if not (self._has_base or self._rival()):
            self._has_base = not any(fault.kind == "rival" for fault in self.driver.vetoes())

    def _is_watchdog(self, end: Any) -> bool:
        own = car_messages.WATCHDOG, self._node.get_namespace()
        return (end.node_name, end.node_namespace) == own

    def _rival(self) -> str:
        ends = self._node.get_publishers_info_by_topic(self._topic)
        names = [
            posixpath.join(e.node_namespace, e.node_name) for e in ends if not self._is_watchdog(e)
        ]
        with contextlib.suppress(ValueError):  # only one of that name is this node
            if self._orders:
                names.remove(self._node.get_fully_qualified_name())
        return f"{', '.join(names)} also publishes on {self._topic}" if names else ""

    def _send(self, order: Order) -> None:
        message = self._write(order)
        messages.set_header(message, self._node.get_clock().now().to_msg())
        self._has_base |= not order.stopping
        if self._orders and (self._has_base or self.driver.estopped):
            self._orders.publish(message)


def open_driver(program: node.Program, bundle: Bundle, dry_run: bool) -> CarDriver:
    """Return a car's driver, joined to the topics of its base, sensors and route."""
    return CarLink(program, bundle.manifest, dry_run).driver
