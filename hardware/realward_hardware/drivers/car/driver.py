"""A car's driver: from what the car senses, to a policy's inputs and the base's orders."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array, Values, require_channels
from realward_hardware.drivers import Status
from realward_hardware.drivers.car.advice import Advice
from realward_hardware.drivers.car.navigator import Plan
from realward_hardware.drivers.car.surroundings import Lights, Obstacles, is_sound
from realward_hardware.drivers.supervised import DRY_RUN, SupervisedDriver
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.pacing import Pacer
from realward_hardware.perception import Obstacle
from realward_hardware.roads.scene import Scene
from realward_hardware.robots.car import INPUTS, SIGNAL_AHEAD, Body
from realward_hardware.safety.car import ODOMETRY, STANDING, CarLimits, CarSafeguards, Chassis
from realward_hardware.safety.supervisor import Fault, Mode

AT_REST, REST_SECONDS = 0.05, 0.3  # m/s, and for how long, to confirm an emergency stop
COMMANDS = ("acceleration", "steering_angle")


@dataclass(frozen=True)
class Order:
    """One command to a car's base, after the supervisor."""

    acceleration: float  # m/s²; negative brakes
    steering_angle: float  # rad, to the left
    speed: float  # m/s: what to ask of a base that takes only speeds, to get that acceleration
    stopping: bool  # the supervisor is braking it to rest, or holding it there


class CarDriver(SupervisedDriver):
    """Builds a policy's scene, and supervises its commands.

    It has no I/O: `send` reaches the base, and is never called in a dry run.
    """

    rate_hz = 50.0
    sensors = INPUTS

    def __init__(
        self,
        manifest: Manifest,
        send: Callable[[Order], None],
        limits: CarLimits,
        chassis: Chassis,
        *,
        dry_run: bool = False,
        address: str = "twin",
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        commands = {channel.name: channel for channel in manifest.commands}
        if manifest.robot_family != "car" or commands.keys() != {*COMMANDS}:
            raise InputError(f"The bundle is for the robot {manifest.robot!r}, which is no car.")
        require_channels(manifest.inputs, INPUTS, "a car")
        self.wants = pedal, wheel = tuple(commands[name] for name in COMMANDS)
        if limits.braking > -pedal.low[0]:
            raise InputError(f"braking is {limits.braking:g}; this car has {-pedal.low[0]:g} m/s².")
        self._send, self._limits, self._chassis = send, limits, chassis
        self._safeguards = CarSafeguards(limits, chassis.wheelbase, wheel.high[0], clock)
        timing, self._pacer = limits.timing(manifest.rate_hz), Pacer(manifest.rate_hz)
        super().__init__(f"car {address}", (), self.wants, self._safeguards, timing, clock, dry_run)
        self._obstacles = Obstacles(limits.max_obstacles_age)
        self._advice = Advice(limits.max_advice_age)
        self._plan: tuple[Plan, Scene] | None = None
        self._lights: tuple[object, Lights] | None = None  # with the map that they are of
        self._problems = {"route": "there is no map and no route"}
        self._ego: Body | None = None  # until it has been shown to the policy
        self._stamp: float | None = None
        self._measured_speed = 0.0  # m/s over the ground, never reckoned
        self._order: Order | None = None  # the last that was sent
        self._wants_passive = False
        self._seen_at = self._moved_at = clock()  # by the odometry
        self._ramp = (0.0, clock())  # the speed last asked for, and when

    def follow(self, plan: Plan | str) -> None:
        """Take a new route, or the reason why there is none."""
        if isinstance(plan, str):
            self._plan = None
        else:
            self._plan = plan, Scene(plan.road_map, plan.route)
            if not self._lights or self._lights[0] is not plan.road_map:
                self._lights = plan.road_map, Lights(plan.road_map, self._limits.max_light_age)
        self._safeguards.follow(None if isinstance(plan, str) else plan.route)
        self.complain("route", plan if isinstance(plan, str) else "")

    def complain(self, kind: str, problem: str) -> None:
        """Stop, and refuse to arm, until the same `kind` is given with an empty `problem`."""
        self._problems[kind] = problem
        if problem:
            self._supervisor.report(Fault(kind, problem))

    def see_odometry(self, ego: Body, stamp: float) -> None:
        """Take the pose of the outline's centre. A repeated stamp is ignored, as a stuck source."""
        sound = is_sound(ego)
        if sound and stamp == self._stamp:
            return
        values = [getattr(ego, label) if sound else math.nan for label in ODOMETRY.labels]
        self._supervisor.observe({ODOMETRY.name: np.array(values)})
        if sound:
            self._ego, self._stamp, self._measured_speed = ego, stamp, math.hypot(ego.vx, ego.vy)
            self._seen_at = self._clock()
            self._moved_at = self._seen_at if self._measured_speed > AT_REST else self._moved_at
            self._safeguards.locate(ego)
            for fault in self._supervisor.blockers():
                self._supervisor.report(fault)

    def see_obstacles(self, obstacles: Sequence[Obstacle], stamp: float) -> None:
        """Take all the obstacles in view, stamped in seconds on the odometry's clock."""
        self._report_faults()  # a gap counts even though it has just ended
        self._obstacles.receive(obstacles, stamp, self._clock())
        self._report_faults()

    def see_lights(self, colours: Mapping[str, str], stamp: float) -> None:
        """Take the colours green, yellow or red, by the map's id for each light."""
        if self._lights:
            self._lights[1].receive(colours, stamp, self._clock())

    def advise(self, speed_cap: float, observed_at: float) -> None:
        """Take a cap in m/s, observed at a time on this driver's clock, or raise InputError."""
        self._advice.receive(speed_cap, observed_at, self._clock())

    def step(self) -> dict[str, Array]:
        """Send the base its order. Returns the policy's scene, if there is new odometry."""
        self._act()
        ego, self._ego, now = self._ego, None, self._clock()
        if ego is None or self._stamp is None or not self._plan or not self._lights:
            return {}
        if self._obstacles.faults(self._stamp, now) or not self._pacer.take(now, on_message=True):
            return {}
        plan, scene = self._plan
        others = self._obstacles.around(ego, self._stamp, plan.road_map, plan.finder)
        return dict(scene.channels(ego, others, self._lights[1].shown(now)))

    def receive(self, values: Values) -> None:
        """Take the policy's acceleration and steering angle."""
        super().receive(values)
        self._act()  # on to the base now, rather than at the next step

    def sent(self) -> dict[str, Array]:
        """Return the last order's `sent_acceleration` and `sent_steering_angle`."""
        if (order := self._order) is None:
            return {}
        return {f"sent_{name}": np.array([getattr(order, name)]) for name in COMMANDS}

    def arm(self) -> list[Fault]:
        """Hand a standing car to the policy. Returns any reasons for refusing."""
        refusals = self.status().blockers or self._supervisor.arm()
        if not refusals and self._plan:
            plan = self._plan[0]
            self._plan = plan, Scene(plan.road_map, plan.route)  # it may have been moved meanwhile
        return refusals

    def disarm(self) -> None:
        """Brake to a stand, and then go passive."""
        if self.estopped:
            return
        if self._supervisor.armed and abs(self._safeguards.speed) >= STANDING:
            self._supervisor.report(Fault("disarm", "it was disarmed while moving"))
        self._wants_passive = True
        self._go_passive_at_rest()

    def estop(self) -> None:
        """Brake now, and latch."""
        self._wants_passive = False
        self._moved_at = self._moved_at if self.estopped else self._clock()
        self._supervisor.estop()
        self._act()

    def unconfirmed_stop(self) -> str:
        """Return "" once odometry shows the car staying at rest, or else why not."""
        if self._dry_run:
            return DRY_RUN.message
        if ODOMETRY.name not in self._supervisor.readings():
            return "there is no odometry to show it"
        if self._measured_speed > AT_REST:
            return f"it is still moving, at {self._measured_speed:.2f} m/s"
        if self._seen_at - self._moved_at < REST_SECONDS:
            return "odometry has yet to show it staying at rest"
        return self._problems.get("link") or self._problems.get("rival", "")

    def status(self) -> Status:
        """Return the mode, with the speed, the route that is left, the lights and the advice."""
        supervisor, speed, now = self._supervisor, self._safeguards.speed, self._clock()
        mode, place = supervisor.mode, self._safeguards.place
        details = {"speed (m/s)": f"{speed:.2f}", "unknown lights ahead": self._unknown_lights(now)}
        details |= self._advice.details(now)
        if place:
            details["route left (m)"] = f"{place.route.length - place.distance:.1f}"
        braking = mode is Mode.SAFE_STOP and abs(speed) >= STANDING
        heard = ODOMETRY.name in supervisor.readings() and not self._problems.get("link")
        phase = "braking" if braking else mode.value
        warnings = ["driving on a late command or reading"] if supervisor.stalling else []
        return self._status(mode, phase, details, heard, warnings)

    def close(self) -> None:
        """Send a last order of zero speed, since a base may keep to its last one for ever."""
        self._supervisor.disarm()
        self._ramp = (0.0, self._clock())
        self._act()

    def _blockers(self) -> list[Fault]:
        found = [*self._standing_blockers, *self._supervisor.blockers(), *self._faults()]
        if abs(speed := self._safeguards.speed) >= STANDING:
            found.append(Fault("speed", f"it is moving, at {speed:.1f} m/s"))
        if self._safeguards.arrived:
            found.append(Fault("route", "it has arrived, and needs a new route"))
        if self._unanswered():
            found.append(Fault("policy", "the policy is not answering"))
        return found

    def _faults(self) -> list[Fault]:
        found = [Fault(kind, problem) for kind, problem in self._problems.items() if problem]
        return [*found, *self._obstacles.faults(self._stamp, self._clock())]

    def _report_faults(self) -> None:
        for fault in self._faults():
            self._supervisor.report(fault)

    def _name_lost_odometry(self) -> None:
        """The policy falls silent with it, and so may be the first to go stale."""
        if not any(fault.message.startswith(ODOMETRY.name) for fault in self._supervisor.faults):
            for fault in self._supervisor.blockers():
                if fault.kind == "stale":
                    self._supervisor.report(Fault(ODOMETRY.name, fault.message))

    def _go_passive_at_rest(self) -> None:
        if self._wants_passive and abs(self._safeguards.speed) < STANDING:
            self._wants_passive = False
            self._supervisor.disarm()

    def _act(self) -> None:
        supervisor, now = self._supervisor, self._clock()
        self._report_faults()
        self._safeguards.advised_speed = self._advice.cap(now)
        command = supervisor.tick()
        if supervisor.armed and self._safeguards.arrived:
            supervisor.disarm()
            command = supervisor.tick()
        if supervisor.mode is Mode.SAFE_STOP:
            self._name_lost_odometry()
        self._go_passive_at_rest()
        acceleration, steering = (float(command[name][0]) for name in COMMANDS)
        speed = max(self._safeguards.speed + acceleration * self._chassis.speed_lag, 0.0)
        if stopping := not supervisor.armed:
            # It reaches zero on time even if the odometry says that the car is not slowing.
            speed = max(min(speed, self._ramp[0] + acceleration * (now - self._ramp[1])), 0.0)
        self._ramp = (speed, now)
        if not self._dry_run:
            speed = min(speed, self._limits.max_speed)
            self._order = Order(acceleration, steering, speed, stopping)
            self._send(self._order)

    def _unknown_lights(self, now: float) -> str:
        place = self._safeguards.place
        if not (place and self._plan and self._lights):
            return ""
        ahead = place.route.stop_distance - place.distance
        near = place.route.stop_signal[(ahead > 0) & (ahead < SIGNAL_AHEAD)]
        signals = self._plan[0].road_map.signals
        return " ".join(signals[i].name for i in near if self._lights[1].is_unknown(i, now))
