"""Keeps a rehearsal's ROS 2 on loopback, whatever the user's own settings are."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

PROFILE = str(Path(__file__).with_name("loopback.xml"))
_CLEARED = (
    *("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_SUPER_CLIENT", "ROS_LOCALHOST_ONLY"),
    *("ROS_SECURITY_ENABLE", "FASTDDS_BUILTIN_TRANSPORTS", "FASTDDS_ENVIRONMENT_FILE"),
    *(
        "ROS2_EASY_MODE",
        "SKIP_DEFAULT_XML_FILE",
        "CYCLONEDDS_URI",
        "FASTRTPS_DEFAULT_PROFILES_FILE",
    ),
)


def spare_domains() -> tuple[int, int]:
    """Two DDS domains whose ports lie below those that Linux hands out."""
    first, second = secrets.SystemRandom().sample(range(20, 100), 2)
    return first, second


@contextlib.contextmanager
def environment(domain: int, log_folder: Path) -> Iterator[None]:
    """For this process, and those that it starts meanwhile."""
    before = dict(os.environ)
    for name in _CLEARED:
        os.environ.pop(name, None)
    os.environ.update(
        ROS_DOMAIN_ID=str(domain),
        ROS_LOG_DIR=str(log_folder),
        RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
        ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT",  # that is, as the profile says
        FASTDDS_DEFAULT_PROFILES_FILE=PROFILE,
    )
    if os.environ.get("ROS_DISTRO", "kilted") < "kilted":  # later ones warn of this older name
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = PROFILE
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
