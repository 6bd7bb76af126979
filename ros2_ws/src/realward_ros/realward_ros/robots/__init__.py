"""Makes each robot's driver from the node's parameters. A driver's library loads only here."""

from collections.abc import Callable

from realward_hardware.bundle import Bundle
from realward_hardware.drivers import Driver
from realward_hardware.errors import missing_extra
from realward_hardware.safety.go2 import Go2Limits
from realward_hardware.safety.quadrotor import FlightLimits
from realward_ros.node import Program


def _go2(program: Program, bundle: Bundle, dry_run: bool) -> Driver:
    try:
        from realward_hardware.drivers.go2 import network
        from realward_hardware.drivers.go2.driver import Go2Driver
    except ImportError as error:
        raise missing_extra("The Go2's driver", "go2", error) from None
    interface = program.parameter("interface", network.LOOPBACK)
    twin, robot = (
        program.parameter(name, default)
        for name, default in (
            ("twin_domain", network.TWIN_DOMAIN),
            ("domain", network.ROBOT_DOMAIN),
        )
    )
    return Go2Driver(
        bundle.manifest,
        network.Network(interface, twin if interface == network.LOOPBACK else robot),
        program.limits(Go2Limits()),
        dry_run=dry_run,
        check_crc=program.parameter("check_crc", True),
        require_remote=program.parameter("require_remote", True),
    )


def _crazyflie(program: Program, bundle: Bundle, dry_run: bool) -> Driver:
    from realward_hardware.drivers.crazyflie.driver import CrazyflieDriver

    uri, port = program.parameter("uri", "twin"), program.parameter("twin_port", 19850)
    return CrazyflieDriver(
        bundle,
        f"udp://127.0.0.1:{port}" if uri == "twin" else uri,
        dry_run,
        height=program.positive("height", 0.5),
        max_speed=program.positive("max_command_speed", 0.5),
        policy=program.parameter("policy", True),
        limits=program.limits(
            FlightLimits(), "max_tilt", "max_speed", "fence_radius", "fence_height"
        ),
    )


def _car(program: Program, bundle: Bundle, dry_run: bool) -> Driver:
    from realward_ros.robots.car_link import CarLink

    return CarLink(program, bundle.manifest, dry_run).driver


def _so101(program: Program, bundle: Bundle, dry_run: bool) -> Driver:
    from realward_ros.robots.arm_link import ArmLink

    return ArmLink(program, bundle, dry_run).driver


def policy_of(program: Program) -> Bundle:
    if not program.checkpoint():
        return program.bundle()
    from realward_ros.robots.arm_link import CHECKPOINT

    return CHECKPOINT


DRIVERS: dict[str, Callable[[Program, Bundle, bool], Driver]] = {
    "car": _car,
    "crazyflie": _crazyflie,
    "go2": _go2,
    "so101": _so101,
}
