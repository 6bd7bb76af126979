"""One server's world, as its worker runs it: towns, the car, ticks and clean-up."""

import contextlib
import math
import re
from typing import Any

import carla
import numpy as np

from realward_hardware.carla.frames import body_of, forward_speed, transform_at
from realward_hardware.carla.pedals import Pedals
from realward_hardware.carla.stop_lines import WorldSignals
from realward_hardware.errors import InputError, suggest
from realward_sim.driving.carla.messages import Command, Frame, Setup
from realward_sim.driving.carla.sensors import Camera, Collisions
from realward_sim.driving.carla.traffic import SpawnPoints, Traffic

_SETTLE_SECONDS = 1.0  # for vehicles to drop onto their wheels
_SUBSTEP = 0.01  # s
_CLIENT_SHARE = 0.8  # of a deadline, so that the client's own message usually comes first


class WorldSession:
    """The CARLA client in a worker process; a `Link` calls its public methods by name."""

    def __init__(self) -> None:
        self._client: Any = None
        self._world: Any = None
        self._manager: Any = None
        self._ego: Any = None
        self._traffic: Traffic | None = None
        self._collisions: Collisions | None = None
        self._camera: Camera | None = None

    def set_timeout(self, seconds: float) -> None:
        """Set the client's timeout to a little less than the next call's deadline."""
        self._seconds = _CLIENT_SHARE * seconds
        if self._client is not None:
            self._client.set_timeout(self._seconds)

    def connect(self, host: str, port: int, check_version: bool) -> list[str]:
        """Connect to a server, check its version, and return the names of its towns."""
        self._client = carla.Client(host, port)
        self._client.set_timeout(self._seconds)
        ours, theirs = self._client.get_client_version(), self._client.get_server_version()
        if check_version and _release(ours) != _release(theirs):
            raise InputError(
                f"The server at {host}:{port} is CARLA {theirs}, but the client is {ours}. "
                "sim=carla needs a 0.9.16 server, since no older client runs on Python 3.11. For "
                "an older server, run the bundle with the leaderboard agent on Python 3.10, as "
                "docs/carla.md says. For a build from source, set sim.check_version=false."
            )
        return [path.rpartition("/")[2] for path in self._client.get_available_maps()]

    def load(
        self,
        town: str,
        opendrive: str | None,
        manager_port: int,
        tick_seconds: float,
        ticks: int,
        render: bool,
    ) -> dict[str, Any]:
        """Load a town in synchronous mode, and return its OpenDRIVE text and stop lines.

        Loading also destroys whatever an earlier, failed worker left behind.
        """
        self.release()
        if opendrive is None:
            world = self._client.load_world(town)
        else:
            # Walls at the edge of the paving keep a stray car from falling out of the world.
            shape = carla.OpendriveGenerationParameters(2.0, 50.0, 1.0, 0.6, True, True, False)
            world = self._client.generate_opendrive_world(opendrive, shape)
        self._world, self._settings_before = world, world.get_settings()
        self._tick_seconds, self._ticks = tick_seconds, ticks
        settings = world.get_settings()
        settings.synchronous_mode, settings.fixed_delta_seconds = True, tick_seconds
        settings.substepping, settings.max_substep_delta_time = True, _SUBSTEP
        settings.max_substeps = max(math.ceil(tick_seconds / _SUBSTEP), 10)
        settings.no_rendering_mode = not render
        settings.spectator_as_ego = False  # large maps then load around the car
        world.apply_settings(settings)
        self._manager = self._client.get_trafficmanager(manager_port)
        self._manager.set_synchronous_mode(True)
        self._manager.set_osm_mode(True)  # removes a vehicle at a dead end, instead of crashing
        world.tick(self._seconds)
        carla_map = world.get_map()
        self._signals, self._places = WorldSignals(world, carla_map), SpawnPoints(carla_map)
        return {"opendrive": carla_map.to_opendrive(), "lines": self._signals.lines}

    def begin(self, setup: dict[str, Any]) -> Frame:
        """Spawn the car and the traffic for a `Setup`, and return the frame once they settle."""
        plan, world = Setup(**setup), self._world
        self._manager.set_random_device_seed(plan.seed % 2**31)
        world.reset_all_traffic_lights()
        self._set_weather(plan.weather)
        self._ego = self._spawn_car(plan)
        self._pedals: dict[int, Pedals] = {}
        self._collisions = Collisions(world, self._ego)
        self._traffic = Traffic(world, self._manager.get_port(), self._places, plan)
        self._tick(None)
        self._traffic.keep_near(self._frame.bodies, self._ego.id, at_start=True)
        if plan.video:
            self._camera = Camera(world, self._ego, plan, self._ticks * self._tick_seconds)
        # From neutral, the automatic gearbox would take seconds to pull away.
        self._ego.apply_control(carla.VehicleControl(brake=1.0, manual_gear_shift=True, gear=1))
        for _ in range(round(_SETTLE_SECONDS / self._tick_seconds)):
            self._tick(None)
        self._collisions.until(self._number)  # landing is no collision
        return self._frame

    def step(self, commands: dict[str, Command], weather: dict[str, float] | None) -> Frame:
        """Hold each vehicle's command for a control period; the traffic manager drives the rest."""
        assert self._traffic and self._collisions
        if weather is not None:
            self._set_weather(weather)
        wanted = {int(key): v for key, v in commands.items() if int(key) in self._frame.bodies}
        self._traffic.hand_over(wanted.keys() - {self._ego.id})
        vehicles = self._traffic.vehicles | {self._ego.id: self._ego}
        self._pedals = {
            actor: self._pedals.get(actor) or Pedals(vehicles[actor].get_physics_control())
            for actor in wanted
        }
        batch = self._traffic.keep_near(self._frame.bodies, self._ego.id)
        for _ in range(self._ticks):
            for actor in wanted.keys() & self._frame.bodies.keys():
                speed = forward_speed(self._frame.bodies[actor])
                control = self._pedals[actor].control(*wanted[actor], speed, self._tick_seconds)
                batch.append(carla.command.ApplyVehicleControl(actor, control))
            self._client.apply_batch_sync(batch)  # waits, so that they act on this very tick
            batch = []
            self._tick(self._number + 1)
        if self._camera:
            self._camera.record(self._number)
        self._frame.collisions.extend(self._collisions.until(self._number))
        return self._frame

    def end(self) -> dict[str, int]:
        """Remove every actor of this drive, and count those that remain and the dropped frames."""
        sensors = [sensor for sensor in (self._camera, self._collisions) if sensor]
        actors = self._traffic.dismiss() if self._traffic else []
        actors += [] if self._ego is None else [self._ego.id]
        dropped = self._camera.dropped if self._camera else 0
        self._ego = self._traffic = self._camera = self._collisions = None
        if not actors:
            return {"left_over": 0, "dropped_frames": 0}
        for sensor in sensors:
            sensor.close()
        self._world.tick(self._seconds)
        self._client.apply_batch_sync([carla.command.DestroyActor(actor) for actor in actors])
        self._world.tick(self._seconds)
        left = sum(map(self._world.get_snapshot().has_actor, actors))
        return {"left_over": left, "dropped_frames": dropped}

    def release(self) -> None:
        """Restore the server's settings; in synchronous mode it would stay frozen."""
        if self._world is None:
            return
        with contextlib.suppress(RuntimeError):
            self.end()
        world, self._world = self._world, None
        world.apply_settings(self._settings_before)
        if self._manager is not None:
            self._manager.set_synchronous_mode(False)

    def _spawn_car(self, plan: Setup) -> Any:
        models = {
            model.id: model for model in self._world.get_blueprint_library().filter("vehicle.*")
        }
        if plan.vehicle not in models:
            advice = suggest(plan.vehicle, models)
            raise InputError(f"sim.vehicle={plan.vehicle} is not on this server. {advice}")
        models[plan.vehicle].set_attribute("role_name", "hero")
        *position, heading = plan.route[0]
        for lift in (0.3, 0.8, 1.5):  # m; the paving can lie above the map's lane
            pose = transform_at(position, heading, lift)
            if (car := self._world.try_spawn_actor(models[plan.vehicle], pose)) is not None:
                return car
        raise RuntimeError(f"There is no room for the car at {np.round(position, 1)}.")

    def _tick(self, expected: int | None) -> None:
        assert self._traffic
        self._number = self._world.tick(self._seconds)
        snapshot = self._world.get_snapshot()
        if snapshot.frame != self._number or expected not in (None, self._number):
            raise RuntimeError(
                f"Expected frame {expected or self._number}, but got {snapshot.frame}. "
                "Is another client ticking this server?"
            )
        if not snapshot.has_actor(self._ego.id):
            raise RuntimeError("The server removed the car.")
        bodies = {self._ego.id: body_of(snapshot.find(self._ego.id), self._ego.bounding_box)}
        bodies |= self._traffic.bodies(snapshot)
        self._frame = Frame(self._ego.id, bodies, self._signals.shown(), [])

    def _set_weather(self, weather: str | dict[str, float]) -> None:
        if isinstance(weather, str):
            self._world.set_weather(getattr(carla.WeatherParameters, weather))
        else:  # leaderboard 2's defaults, for what a route file leaves out
            values = carla.WeatherParameters(sun_altitude_angle=70.0, cloudiness=50.0)
            for name in filter(lambda name: hasattr(values, name), weather):
                setattr(values, name, weather[name])
            self._world.set_weather(values)


def _release(version: str) -> str:
    """Return the release number in a version, such as 0.9.16 in 0.9.16-dirty."""
    found = re.match(r"\d+\.\d+\.\d+", version)
    return found[0] if found else version
