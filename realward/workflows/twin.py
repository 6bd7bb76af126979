"""`realward twin`: a simulated robot, in real time, behind its maker's wire protocol."""

import json
import shlex
from dataclasses import dataclass

from realward import registry
from realward.artifacts import sources
from realward.experiment import composition, family_keys
from realward.experiment.keys import Keys
from realward.rehearsal.ros import real_time
from realward.rehearsal.ros.wiring import Wiring
from realward.rehearsal.settings import with_mission, with_twin
from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path
from realward_ros import discovery


@dataclass(frozen=True)
class TwinJob:
    """A twin to run. `source` is the policy whose robot it is, if its wiring reads one."""

    robot: str
    wiring: Wiring
    source: sources.Source | None


def parse(keys: Keys) -> TwinJob:
    """The twin that these keys ask for, with any settings that a rehearsal left in `control`."""
    keys = _unpacked(keys)
    registry.load_plugins(keys.plugins)
    families = {name: f for f in registry.families().values() for name in f.robots}
    if (robot := keys.text("robot")) is None or robot not in families:
        raise InputError(f"robot= must be one with a driver: {', '.join(sorted(families))}.")
    family, source = families[robot], None
    schema: type[Wiring] = registry.resolve(family.robots[robot].wiring)
    if "policy" in schema.model_fields:
        keys = keys.with_defaults({"policy": schema.default_policy})
        source = sources.open_policy(keys)
        if source.manifest.robot_family != family.name:
            raise InputError(f"policy={source.name} is not for the robot {robot}.")
        keys = keys.with_values({"robot": composition.STORED})
    if "mission" in schema.model_fields:
        keys = with_mission(keys, family.name)
    keys = with_twin(keys, family.name)
    values = composition.compose("twin", keys, source.experiment.to_json() if source else None)
    handed = user_path(values["control"]) / real_time.SETTINGS if values["control"] else None
    if handed and handed.is_file():
        values |= json.loads(handed.read_bytes())
    wiring = family_keys.own_settings(schema, values)
    if not wiring.control:  # a rehearsal has checked its own keys
        family_keys.refuse_idle("twin", keys, wiring, "this robot's twin does not read it")
    return TwinJob(robot, wiring, source)


def run(job: TwinJob) -> None:
    """Run the twin until Ctrl-C, and then until the robot is down."""
    discovery.confine()
    twin, control = job.wiring.connect(job.source), job.wiring.control
    print(f"The {job.robot} twin is running. Ctrl-C ends it, once the robot is down.", flush=True)
    real_time.serve(twin, user_path(control) if control else None)


def _unpacked(keys: Keys) -> Keys:
    """A launch file passes the user's keys in one word, and an argument that is unset as `key=`."""
    words = []
    for key in keys:
        try:
            words += shlex.split(key.word[5:]) if key.word.startswith("keys=") else [key.word]
        except ValueError as error:
            raise InputError(f"Cannot read {key.word!r}: {error}.") from None
    needed = ("robot=", "policy=")
    return Keys.parse(
        word for word in words if word in needed or word.partition("=")[1:] != ("=", "")
    )
