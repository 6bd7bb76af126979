"""What `doctor` tries for a quadrotor."""

from realward.installation import UnavailableError
from realward_hardware.drivers.crazyflie.firmware.microcontroller import missing_tools


def microcontroller() -> str:
    """Whether the tools that `export mcu=true` needs are installed."""
    if missing := missing_tools():
        raise UnavailableError(f"export mcu=true needs {', '.join(missing)}")
    return "the Arm compiler and QEMU"
