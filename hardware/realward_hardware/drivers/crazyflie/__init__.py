"""The Crazyflie: its driver, and the controller app that runs on board."""

from realward_hardware.drivers.crazyflie.driver import CrazyflieDriver

__all__ = ["CrazyflieDriver"]
