"""`realward twin`: a simulated robot, in real time, behind its maker's wire protocol."""

import shlex
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, SerializeAsAny

from realward import composition, sources
from realward.experiment import Seed, typed
from realward.ros import real_time
from realward.workflows import rehearse
from realward_hardware.errors import InputError, missing_extra
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Component, Settings, TwinSettings, WiredTwin

FAMILIES = {"go2": "legged", "crazyflie": "quadrotor"}


class WiredSettings(Settings):
    robot: SerializeAsAny[Component]
    twin: SerializeAsAny[TwinSettings]
    domain: int
    namespace: str | None
    policy: str | None
    port: Annotated[int, Field(ge=1, le=65535)]
    seed: Seed
    control: str | None
    keys: None


def run(overrides: Sequence[str]) -> None:
    words = _unpacked(overrides)
    robot = composition.value_of("robot", words)
    if robot not in FAMILIES:
        raise InputError(f"robot= must be one with a driver: {' or '.join(FAMILIES)}.")
    choice = rehearse.twin_choice(FAMILIES[robot], words)
    settings = typed(WiredSettings, composition.compose("twin", [*words, choice]))
    twin, chores = _go2(settings) if robot == "go2" else (_crazyflie(settings, words), [])
    print(f"The {robot} twin is running. Ctrl-C ends it, once the robot is down.", flush=True)
    real_time.serve(twin, user_path(settings.control) if settings.control else None, chores)


def _unpacked(overrides: Sequence[str]) -> list[str]:
    words = []
    for word in overrides:
        try:
            words += shlex.split(word[5:]) if word.startswith("keys=") else [word]
        except ValueError as error:
            raise InputError(f"Cannot read {word!r}: {error}.") from None
    return words


def _go2(settings: WiredSettings) -> tuple[WiredTwin, list[real_time.Chore]]:
    from realward_sim.twins.legged import LeggedTwin

    try:
        from realward_sim.twins.go2_dds import Go2DdsTwin
    except ImportError as error:
        raise missing_extra("The Go2's twin", "go2", error) from None
    physics = settings.twin.build(settings.robot, settings.seed)
    assert isinstance(physics, LeggedTwin)
    twin = Go2DdsTwin(physics, settings.domain)
    if settings.namespace is None:
        return twin, []
    return twin, [real_time.points_publisher(settings.namespace, twin.points)]


def _crazyflie(settings: WiredSettings, words: Sequence[str]) -> WiredTwin:
    from realward import firmware
    from realward_sim.twins.crazyflie import CrazyflieTwinSettings
    from realward_sim.twins.crazyflie_radio import CrazyflieRadioTwin

    assert isinstance(settings.twin, CrazyflieTwinSettings)
    with rehearse.bundle_of(sources.open_policy(words), settings.seed, c=True) as bundle:
        app = firmware.compiled_app(bundle)
    return CrazyflieRadioTwin(settings.twin, app, settings.port, settings.seed)
