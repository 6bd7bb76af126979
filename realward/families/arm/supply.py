"""The voltage of an arm's supply, as a fit gives it to training and to the twin."""

from typing import Any

from realward_hardware.robots.arm import RATED_VOLTAGE

SAG = 0.9  # of the supply's voltage, to which it may fall under load
KIT_VOLTAGE = 5.0


def separate_supply(training: dict[str, Any], twin: dict[str, Any]) -> None:
    """Give a voltage to an older fit, which had it within a stiffness gain against 7.4 V."""
    gain, gains = "twin.joints.stiffness_gain", "task.randomise.servos.stiffness_gain"
    if "twin.voltage" in twin or gain not in twin:
        return
    volts = min(KIT_VOLTAGE, RATED_VOLTAGE, key=lambda v: abs(v / RATED_VOLTAGE - twin[gain]))
    twin |= {"twin.voltage": volts, gain: twin[gain] * RATED_VOLTAGE / volts}
    training["task.randomise.supply"] = [SAG * volts, volts]
    if gains in training:
        training[gains] = [end * RATED_VOLTAGE / volts for end in training[gains]]
