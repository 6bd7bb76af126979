"""Stands in for the classes of CARLA's client that need a server, under their own names.

Value types, commands and maps are the real ones. It insists on the order of calls that CARLA
documents, and it works in CARLA's frame with no help from Realward.
"""

import ctypes
import fnmatch
import json
import os
import resource
import socket
from pathlib import Path

import carla

from carla_stand_in import actors


class Client:
    def __init__(self, host="127.0.0.1", port=2000, worker_threads=0):
        assert host == "127.0.0.1"
        self._address, self._link, self._world, self._manager = (host, port), None, None, None

    def _ask(self, name, details=None):
        try:
            if self._link is None:
                self._link = socket.create_connection(self._address).makefile("rwb")
                self._config = self._ask("hello")
            self._link.write(json.dumps([name, details]).encode() + b"\n")
            self._link.flush()
            action = json.loads(self._link.readline())
        except (OSError, ValueError):
            raise RuntimeError("time-out while waiting for the simulator") from None
        if action == "hang":
            ctypes.PyDLL(None).sleep(60)  # in C, holding the interpreter's lock
        if action == "abort":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.write(2, b"terminate called after throwing an instance of 'TimeoutException'")
            os.abort()
        return action

    def set_timeout(self, second):
        assert second > 0

    def get_client_version(self):
        return "0.9.16"

    def get_server_version(self):
        self._ask("get_server_version")
        return self._config["version"]

    def get_available_maps(self):
        self._ask("get_available_maps")
        return [f"/Game/Carla/Maps/{name}" for name in self._config["towns"]]

    def load_world(self, map_name, reset_settings=True, map_layers=carla.MapLayer.All):
        self._ask("load_world", map_name)
        return self._enter(map_name, Path(self._config["towns"][map_name]).read_text())

    def generate_opendrive_world(self, opendrive, parameters=None, reset_settings=True):
        self._ask("generate_opendrive_world", len(opendrive))
        return self._enter("OpenDriveMap", opendrive)

    def get_trafficmanager(self, client_connection=8000):
        self._ask("get_trafficmanager", client_connection)
        self._manager = self._manager or TrafficManager(self, client_connection)
        return self._manager

    def apply_batch_sync(self, commands, do_tick=False):
        self._ask("apply_batch_sync")
        for command in commands:
            actor = self._world._actors.get(command.actor_id)
            if actor and isinstance(command, carla.command.DestroyActor):
                actor.destroy()
            elif actor:
                actor.apply_control(command.control)
        return []

    def _enter(self, name, opendrive):
        assert not (self._manager and self._manager._is_synchronous), "it would wait for a tick"
        self._world = World(self, carla.Map(f"Carla/Maps/{name}", opendrive))
        return self._world


class TrafficManager:
    def __init__(self, client, port):
        self._ask, self._port, self._is_synchronous = client._ask, port, False

    def get_port(self):
        return self._port

    def set_synchronous_mode(self, mode_switch=True):
        self._ask("set_synchronous_mode", mode_switch)
        self._is_synchronous = mode_switch

    def set_osm_mode(self, mode_switch=True):
        self._ask("set_osm_mode", mode_switch)

    def set_random_device_seed(self, value):
        self._ask("set_random_device_seed", value)


class World:
    def __init__(self, client, carla_map):
        self._client, self._ask, self._map = client, client._ask, carla_map
        self._settings, self._actors, self._frame, self._last_id = {}, {}, 1000, 100
        for x, y, state in client._config["lights"]:
            actors.TrafficLight(self, carla.Transform(carla.Location(x, y, 0)), state)
        for x, y in client._config["signs"]:
            actors.TrafficSign(self, carla.Transform(carla.Location(x, y, 0)))
        self._snapshot = WorldSnapshot(self)

    def get_settings(self):
        return carla.WorldSettings(**self._settings)

    def apply_settings(self, world_settings):
        names = ("synchronous_mode", "no_rendering_mode", "fixed_delta_seconds")
        self._settings = {name: getattr(world_settings, name) or False for name in names}
        most = world_settings.max_substeps * world_settings.max_substep_delta_time
        assert self._settings["fixed_delta_seconds"] <= most + 1e-9
        self._ask("apply_settings", self._settings | {"actors": self._census()})
        return self._frame

    def set_weather(self, weather):
        self._ask("set_weather", [weather.precipitation, weather.sun_altitude_angle])

    def reset_all_traffic_lights(self):
        self._ask("reset_all_traffic_lights")

    def get_map(self):
        return self._map

    def get_blueprint_library(self):
        return BlueprintLibrary(map(ActorBlueprint, actors.MODELS))

    def get_actors(self, actor_ids=None):
        return ActorList(self._actors.values())

    def get_snapshot(self):
        return self._snapshot

    def try_spawn_actor(self, blueprint, transform, attach_to=None, attachment_type=None):
        self._ask("spawn", blueprint.id)
        kind = actors.MODELS[blueprint.id]
        if kind is not actors.Sensor and any(
            other._is_solid and other._pose.location.distance(transform.location) < 2
            for other in self._actors.values()
        ):
            return None
        return kind(self, transform, blueprint, attach_to)

    def spawn_actor(self, blueprint, transform, attach_to=None, attachment_type=None):
        if actor := self.try_spawn_actor(blueprint, transform, attach_to):
            return actor
        raise RuntimeError("Spawn failed because of collision at spawn position")

    def tick(self, seconds=10.0):
        assert self._settings["synchronous_mode"]
        action = self._ask("tick", self._census())
        self._frame += 2 if action == "foreign tick" else 1
        for actor in list(self._actors.values()):
            actor._advance(self._settings["fixed_delta_seconds"], action)
        self._snapshot = WorldSnapshot(self)
        return self._frame

    def _census(self):
        return [a.type_id for a in self._actors.values() if not a.type_id.startswith("traffic.")]


class WorldSnapshot:
    def __init__(self, world):
        self.frame = world._frame
        self._states = {key: ActorSnapshot(actor) for key, actor in world._actors.items()}

    def has_actor(self, actor_id):
        return actor_id in self._states

    def find(self, actor_id):
        return self._states.get(actor_id)


class ActorSnapshot:
    def __init__(self, actor):
        self._pose, self._speed, self._turn = actor.get_transform(), actor._speed, actor._turn

    def get_transform(self):
        return self._pose

    def get_velocity(self):
        return self._pose.get_forward_vector() * self._speed

    def get_angular_velocity(self):
        return carla.Vector3D(0, 0, self._turn)


class ActorList(list):
    def filter(self, wildcard_pattern):
        return ActorList(a for a in self if fnmatch.fnmatch(a.type_id, wildcard_pattern))


class BlueprintLibrary(list):
    def filter(self, wildcard_pattern):
        return BlueprintLibrary(b for b in self if fnmatch.fnmatch(b.id, wildcard_pattern))

    def find(self, id):
        return self.filter(id)[0]


class ActorBlueprint:
    def __init__(self, name):
        self.id, self._values = name, {"role_name": ""}
        if name.startswith("vehicle."):
            self._values["base_type"] = "truck" if "firetruck" in name else "car"
        if name.startswith("walker."):
            self._values["is_invincible"] = "true"
        if name.startswith("sensor.camera."):
            self._values |= {"image_size_x": "800", "image_size_y": "600"}

    def has_attribute(self, id):
        return id in self._values

    def get_attribute(self, id):
        return ActorAttribute(self._values[id])

    def set_attribute(self, id, value):
        assert id in self._values and isinstance(value, str)
        self._values[id] = value


class ActorAttribute:
    def __init__(self, value):
        self._value = value

    def as_str(self):
        return self._value
