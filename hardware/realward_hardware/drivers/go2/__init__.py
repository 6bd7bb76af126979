"""The Unitree Go2, over Cyclone DDS. It needs the go2 extra."""

from realward_hardware.bundle import Bundle
from realward_hardware.drivers import Driver
from realward_hardware.errors import missing_extra
from realward_hardware.parameters import Parameters
from realward_hardware.safety.go2 import Go2Limits


def open_driver(parameters: Parameters, bundle: Bundle, dry_run: bool) -> Driver:
    """Connect to the Go2 on the parameter `interface`, or to its twin on loopback."""
    try:
        from realward_hardware.drivers.go2 import network
        from realward_hardware.drivers.go2.driver import Go2Driver
    except ImportError as error:
        raise missing_extra("The Go2's driver", "go2", error) from None
    interface = parameters.parameter("interface", network.LOOPBACK)
    twin_domain = parameters.parameter("twin_domain", network.TWIN_DOMAIN)
    domain = parameters.parameter("domain", network.ROBOT_DOMAIN)
    return Go2Driver(
        bundle.manifest,
        network.Network(interface, twin_domain if interface == network.LOOPBACK else domain),
        parameters.limits(Go2Limits()),
        dry_run=dry_run,
        check_crc=parameters.parameter("check_crc", True),
        require_remote=parameters.parameter("require_remote", True),
    )
