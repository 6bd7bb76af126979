"""Joins a car's driver to its topics."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry, Path
from std_msgs.msg import String

from realward_hardware.drivers.car.driver import CarDriver, Order
from realward_hardware.drivers.car.navigator import Navigator
from realward_hardware.drivers.car.odometry import centre_of
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.roads.opendrive import parse_map, read_map
from realward_hardware.roads.road_map import RoadMap
from realward_hardware.roads.signals import with_signals
from realward_hardware.safety.car import CarLimits, Chassis
from realward_hardware.user_files import user_path
from realward_ros import car_messages, messages, node

TWIN_TOPIC = "twin/drive"  # not `drive`, so that a twin's commands never reach a real base
MAP_FRAME = "map"
POLL_SECONDS = 0.05


def centre_ahead(program: node.Program) -> float:
    if not abs(ahead := program.parameter("centre_ahead", Chassis.wheelbase / 2)) < 20:
        raise InputError(f"The parameter centre_ahead is {ahead}; it should be a few metres.")
    return float(ahead)


class CarLink:
    def __init__(self, program: node.Program, manifest: Manifest, dry_run: bool) -> None:
        self._program, self._node, self._ahead = program, program.node, centre_ahead(program)
        self._frame = program.parameter("map_frame", MAP_FRAME)
        self._made_up_signals = program.parameter("synthesised_signals", True)
        base, takes = program.parameter("base", "twin"), program.parameter("twin_takes", "twist")
        chassis, topic = program.limits(Chassis()), TWIN_TOPIC if base == "twin" else "drive"
        kind, self._write = car_messages.base_message(
            takes if base == "twin" else base, chassis.wheelbase
        )
        limits = program.limits(CarLimits())
        self.driver = CarDriver(manifest, self._send, limits, chassis, dry_run=dry_run)
        self._orders = None if dry_run else program.publisher(kind, topic)

        self._navigator, self._boxes = Navigator(), car_messages.BoxReader(self._frame)
        self._map_text, self._route, self._stamp = "", b"", 0.0
        if file := program.parameter("map", ""):
            road_map = self._signalled(read_map(user_path(file)))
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

    def _signalled(self, road_map: RoadMap) -> RoadMap:
        drop = road_map.synthesised_signals and not self._made_up_signals
        return with_signals(road_map, [], []) if drop else road_map

    def _on_map(self, message: Any) -> None:
        if (text := message.data) != self._map_text:
            self._map_text = text
            self._navigator.use_map(lambda: self._signalled(parse_map(text, "the topic map")))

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
        self.driver.see_odometry(centre_of(frame, self._ahead), stamp)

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
        if self._orders:
            alone = not self._orders.get_subscription_count()
            self.driver.complain("link", f"nothing listens to {self._orders.topic_name}" * alone)

    def _send(self, order: Order) -> None:
        message = self._write(order)
        if hasattr(message, "header"):
            message.header.stamp = self._node.get_clock().now().to_msg()
        if self._orders:
            self._orders.publish(message)
