"""The stand-in's actors. Its car has other pedals than Realward assumes, and engine braking."""

import math
import threading
import types

import carla

WHEELBASE, TRACK, LOCK = 2.86, 1.59, 70.0  # m, m and degrees
CURVE = ((0.0, 1.0), (120.0, 0.6))  # km/h, and the share of the lock that is left


class Actor:
    _is_solid = False

    def __init__(self, world, transform, blueprint=None, parent=None):
        world._last_id += 1
        self.id, self.type_id = world._last_id, blueprint and blueprint.id
        self._world, self._parent, self._pose = world, parent, transform
        self._values = dict(blueprint._values) if blueprint else {}
        self._speed = self._turn = 0.0  # m/s and degrees/s
        world._actors[self.id] = self

    def get_transform(self):
        spot = self._pose.location
        return carla.Transform(carla.Location(spot.x, spot.y, spot.z), self._pose.rotation)

    def destroy(self):
        assert all(other._parent is not self for other in self._world._actors.values())
        return self._world._actors.pop(self.id) is self

    def _advance(self, seconds, action):
        pass

    def _move(self, seconds, z):
        yaw, spot = self._pose.rotation.yaw + self._turn * seconds, self._pose.location
        x = spot.x + math.cos(math.radians(yaw)) * self._speed * seconds
        y = spot.y + math.sin(math.radians(yaw)) * self._speed * seconds
        self._pose = carla.Transform(carla.Location(x, y, z), carla.Rotation(yaw=yaw))


class Vehicle(Actor):
    _is_solid, _on_autopilot, _is_falling, _push = True, False, False, 0.0
    _control = carla.VehicleControl()
    bounding_box = carla.BoundingBox(carla.Location(0, 0, 0.75), carla.Vector3D(2.45, 0.92, 0.75))

    def apply_control(self, control):
        assert not self._on_autopilot and isinstance(control, carla.VehicleControl)
        assert 0 <= control.throttle <= 1 and 0 <= control.brake <= 1 and abs(control.steer) <= 1
        self._control = carla.VehicleControl(control.throttle, control.steer, control.brake)

    def get_physics_control(self):
        wheels = [carla.WheelPhysicsControl(max_steer_angle=a) for a in (LOCK, LOCK, 0, 0)]
        return carla.VehiclePhysicsControl(wheels=wheels, steering_curve=[*map(list, CURVE)])

    def set_autopilot(self, enabled=True, port=8000):
        assert port == self._world._client._manager.get_port()
        self._on_autopilot = enabled

    def destroy(self):
        assert not self._on_autopilot, "the traffic manager would abort"
        return super().destroy()

    def _advance(self, seconds, action):
        lane = self._world._map.get_waypoint(self._pose.location)
        if self._on_autopilot:
            return self._follow(lane, seconds)
        control = self._control
        push = 3.8 * control.throttle - 10 * control.brake - 0.5 - 0.06 * self._speed
        self._push += (push - self._push) * min(seconds / 0.1, 1)
        self._speed = max(self._speed + self._push * seconds, 0.0)
        share = 1 - (1 - CURVE[1][1]) * min(3.6 * self._speed / CURVE[1][0], 1)
        inner = math.radians(abs(control.steer) * LOCK * share)
        radius = WHEELBASE / math.tan(inner) + TRACK / 2 if inner else math.inf
        self._turn = math.copysign(math.degrees(self._speed / radius), control.steer)
        self._is_falling |= action == "fall"
        self._move(
            seconds, self._pose.location.z - 1 if self._is_falling else lane.transform.location.z
        )

    def _follow(self, lane, seconds):
        if not (ahead := lane.next(4.0)):
            del self._world._actors[self.id]  # as the traffic manager does at a dead end
            return
        spot, goal = self._pose.location, ahead[0].transform.location
        nose = spot + self._pose.get_forward_vector() * 7
        others = [a for a in self._world._actors.values() if a._is_solid and a is not self]
        self._speed = 6.0 * all(a._pose.location.distance(nose) > 2.5 for a in others)
        bearing = math.degrees(math.atan2(goal.y - spot.y, goal.x - spot.x))
        self._turn = 0.5 * self._speed * math.remainder(bearing - self._pose.rotation.yaw, 360)
        self._move(seconds, goal.z)


class Walker(Actor):
    _is_solid = True
    bounding_box = carla.BoundingBox(carla.Location(), carla.Vector3D(0.2, 0.2, 0.9))

    def apply_control(self, control):
        yaw = math.degrees(math.atan2(control.direction.y, control.direction.x))
        self._pose = carla.Transform(self._pose.location, carla.Rotation(yaw=yaw))
        self._speed = control.speed

    def _advance(self, seconds, action):
        self._move(seconds, 0.9)


class Sensor(Actor):
    _callback = None

    def listen(self, callback):
        self._callback = callback

    def stop(self):
        self._callback = None

    def destroy(self):
        assert self._callback is None, "a sensor must be stopped first"
        return super().destroy()

    def _advance(self, seconds, action):
        frame = self._world._frame
        if self._callback is None:
            return
        if "collision" in self.type_id and str(action).startswith("hit "):
            other = types.SimpleNamespace(type_id=action[4:], id=0 if "static" in action else 77)
            self._callback(CollisionEvent(frame, other))
            self._callback(CollisionEvent(frame, other))  # one for each point of contact
        if "camera" in self.type_id and action != "drop":
            assert not self._world._settings["no_rendering_mode"]
            image = Image(frame, *(int(self._values[f"image_size_{axis}"]) for axis in "xy"))
            # Images come after their tick has returned, and not always in order.
            threading.Timer(0.001 * (frame % 3), self._callback, [image]).start()


class CollisionEvent:
    def __init__(self, frame, other):
        self.frame, self.other_actor = frame, other


class Image:
    """Full red, no blue, and a green that tells the frame."""

    def __init__(self, frame, width, height):
        self.frame, self.width, self.height = frame, width, height
        self.raw_data = memoryview(bytes([0, 16 * (frame % 16), 255, 255]) * (width * height))


class TrafficSign(Actor):
    """It stands 5 m to one side of the place that it is given, and is turned."""

    trigger_volume = carla.BoundingBox(carla.Location(-5, 0, 0), carla.Vector3D(1.5, 1.0, 1.0))

    def __init__(self, world, transform):
        self._spot = transform.location
        pole = carla.Location(self._spot.x, self._spot.y + 5, 0)
        super().__init__(world, carla.Transform(pole, carla.Rotation(yaw=90)))
        self.type_id = "traffic.stop"


class TrafficLight(TrafficSign):
    def __init__(self, world, transform, state):
        super().__init__(world, transform)
        self.type_id, self._state = "traffic.traffic_light", state

    def get_state(self):
        return carla.TrafficLightState.names[self._state]

    def get_stop_waypoints(self):
        return [self._world._map.get_waypoint(self._spot)]

    def _advance(self, seconds, action):
        self._state = "Green" if action == "green" else self._state


MODELS = {
    "vehicle.lincoln.mkz_2020": Vehicle,
    "vehicle.audi.tt": Vehicle,
    "vehicle.carlamotors.firetruck": Vehicle,
    "walker.pedestrian.0001": Walker,
    "sensor.other.collision": Sensor,
    "sensor.camera.rgb": Sensor,
}
