"""Rehearsals through the real ROS 2 nodes, with a twin that runs in real time."""

import importlib

from realward_hardware.errors import InputError

RECORDING = "recording.mcap"
SLOW, HUNG, KILLED = "slow_model", "model_hung", "model_killed"  # faults of a served model


def require_ros() -> None:
    """Raises InputError, saying how to get it, if ROS 2 cannot be imported."""
    try:
        importlib.import_module("realward_ros.node")
        importlib.import_module("realward_ros.topics.messages")
    except ImportError as error:
        raise InputError(
            f"This needs ROS 2 ({error}). Source your own, for this version of Python; or, on "
            "Linux, install the ros extra. In the checkout: pip install '.[ros]'"
        ) from None
