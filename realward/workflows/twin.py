"""`realward twin`: a simulated robot, in real time, behind its maker's wire protocol."""

import shlex
from collections.abc import Sequence
from typing import Annotated, TypeVar

from pydantic import Field, SerializeAsAny

from realward.artifacts import sources
from realward.experiment import composition, idle_keys
from realward.experiment.settings import Seed, seed_for, typed
from realward.rehearsal.mission import Mission
from realward.rehearsal.ros import real_time, require_ros
from realward.workflows import rehearse
from realward_hardware.errors import InputError, missing_extra
from realward_hardware.user_files import user_path
from realward_ros import discovery
from realward_sim.interfaces import Command, Component, IdleKeys, Settings, TwinSettings, WiredTwin

FAMILIES = {"car": "car", "go2": "legged", "crazyflie": "quadrotor", "so101": "arm"}
NAMESPACE = "/twin"  # so that a twin shares no name with a real robot


class WiredSettings(Settings):
    robot: SerializeAsAny[Component]
    twin: SerializeAsAny[TwinSettings]
    domain: int
    namespace: str | None
    policy: str | None
    moved: str | None = None
    port: Annotated[int, Field(ge=1, le=65535)]
    serial_port: str | None = None
    seed: Seed
    control: str | None
    keys: None
    episode: Annotated[int, Field(ge=0)]
    centre_ahead: Annotated[float, Field(gt=-20, lt=20)] | None

    def idle_keys(self, command: Command) -> IdleKeys:
        readers = {
            "domain": {"legged"},
            "port": {"quadrotor"},
            "serial_port": {"arm"},
            "episode": {"car"},
            "centre_ahead": {"car"},
            "namespace": {"car", "arm", "legged"},
            "policy": {"car", "arm", "quadrotor"},
        }
        unread = [key for key, kinds in readers.items() if self.robot.kind not in kinds]
        yield unread, "this robot's twin does not read it"


class CarWiredSettings(WiredSettings):
    mission: SerializeAsAny[Mission]


Wired = TypeVar("Wired", bound=WiredSettings)


def run(overrides: Sequence[str]) -> None:
    # A launch file passes an argument that was not given as a key with no value.
    words = [word for word in _unpacked(overrides) if word not in ("serial_port=", "centre_ahead=")]
    discovery.confine()
    robot = composition.value_of("robot", words)
    if robot not in FAMILIES:
        raise InputError("robot= must be one with a driver: car, so101, go2 or crazyflie.")
    choice = rehearse.twin_choice(FAMILIES[robot], words)
    chores: list[real_time.Chore] = []
    if robot == "car":
        settings, twin = _car([*words, choice])
    elif robot == "so101":
        settings, twin = _so101([*words, choice])
    else:
        settings = _settings(WiredSettings, words, [*words, choice])
        twin, chores = _go2(settings) if robot == "go2" else (_crazyflie(settings, words), [])
    print(f"The {robot} twin is running. Ctrl-C ends it, once the robot is down.", flush=True)
    real_time.serve(twin, user_path(settings.control) if settings.control else None, chores)


def _settings(kind: type[Wired], given: Sequence[str], words: Sequence[str]) -> Wired:
    settings = typed(kind, composition.compose("twin", words))
    if not settings.control:  # a rehearsal has checked its own keys, and passes them all on
        idle_keys.refuse("twin", given, settings)
    return settings


def _unpacked(overrides: Sequence[str]) -> list[str]:
    words = []
    for word in overrides:
        try:
            words += shlex.split(word[5:]) if word.startswith("keys=") else [word]
        except ValueError as error:
            raise InputError(f"Cannot read {word!r}: {error}.") from None
    return words


def _car(words: Sequence[str]) -> tuple[WiredSettings, WiredTwin]:
    """The car, and the traffic around it, are those that the policy was trained with."""
    require_ros()
    from realward.families.car.mission import DriveMission
    from realward.families.car.wired_twin import CarRosTwin

    source = sources.open_policy(words)
    if source.manifest.robot_family != "car":
        raise InputError(f"policy={source.name} does not drive a car.")
    groups = ["mission=car", *words, f"robot={composition.STORED}"]
    settings = _settings(CarWiredSettings, words, groups)
    mission, episode, seed = settings.mission, settings.episode, seed_for("mission", settings.seed)
    assert isinstance(mission, DriveMission)
    if episode >= len(trips := mission.trips(seed)):
        raise InputError(f"episode={episode} counts from 0, and there are {len(trips)} routes.")
    physics = settings.twin.build(settings.robot, seed_for(f"twin {episode}", settings.seed))
    streets, ahead = mission.streets(physics, trips, episode, seed), settings.centre_ahead
    return settings, CarRosTwin(
        streets,
        settings.namespace or NAMESPACE,
        streets.twin.settings.wheelbase / 2 if ahead is None else ahead,
        lidar=mission.obstacles == "points",
        folder=user_path(settings.control) if settings.control else None,
    )


def _so101(words: Sequence[str]) -> tuple[WiredSettings, WiredTwin]:
    """The cameras, and the table's layouts, are those that the policy was trained with."""
    require_ros()
    from realward.families.arm.wired_twin import ArmRosTwin
    from realward_ros.robots.arm_link import is_live, twin_port
    from realward_sim.arm.twin.so101 import ArmTwin

    source = sources.open_policy(["policy=so101", *words])
    if source.manifest.robot != "so101":
        raise InputError(f"policy={source.name} is not for an SO-101.")
    settings = _settings(WiredSettings, words, [*words, f"robot={composition.STORED}"])
    physics = settings.twin.build(settings.robot, settings.seed)
    if not isinstance(physics, ArmTwin):
        raise InputError("An SO-101 needs the built-in kind of twin.")
    port = twin_port(settings.serial_port)
    if port.is_symlink() and not (settings.serial_port or is_live(port)):
        port.unlink()
    print(f"Its serial port is {port}.")
    return settings, ArmRosTwin(physics, port, settings.namespace or NAMESPACE, settings.seed)


def _go2(settings: WiredSettings) -> tuple[WiredTwin, list[real_time.Chore]]:
    from realward_sim.legged.twin.base import LeggedTwin

    try:
        from realward_sim.legged.twin.go2_dds import Go2DdsTwin
    except ImportError as error:
        raise missing_extra("The Go2's twin", "go2", error) from None
    physics = settings.twin.build(settings.robot, settings.seed)
    assert isinstance(physics, LeggedTwin)
    twin = Go2DdsTwin(physics, settings.domain, settings.seed)
    if settings.namespace is None:
        return twin, []
    return twin, [real_time.points_publisher(settings.namespace, twin.points)]


def _crazyflie(settings: WiredSettings, words: Sequence[str]) -> WiredTwin:
    from realward.families.quadrotor import firmware
    from realward_sim.quadrotor.twin.crazyflie import CrazyflieTwinSettings
    from realward_sim.quadrotor.twin.radio import CrazyflieRadioTwin

    assert isinstance(settings.twin, CrazyflieTwinSettings)
    with rehearse.bundle_of(sources.open_policy(words), settings.seed, c=True) as bundle:
        app = firmware.compiled_app(bundle)
    return CrazyflieRadioTwin(settings.twin, app, settings.port, settings.seed)
