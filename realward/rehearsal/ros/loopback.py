"""Keeps a rehearsal's ROS 2 on loopback, whatever the user's own settings are."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from realward_hardware.safety.latch import STATE_HOME
from realward_ros import discovery

_CLEARED = ("ROS_SECURITY_ENABLE", discovery.NETWORK, discovery.PEERS)


def spare_domains() -> tuple[int, int]:
    """Two DDS domains whose ports lie below those that Linux hands out."""
    first, second = secrets.SystemRandom().sample(range(20, 100), 2)
    return first, second


@contextlib.contextmanager
def environment(domain: int, scratch: Path) -> Iterator[None]:
    """Meanwhile confine this process and its children, with logs and stops kept in `scratch`."""
    before = dict(os.environ)
    for name in _CLEARED:
        os.environ.pop(name, None)
    os.environ.update(
        {STATE_HOME: str(scratch)},
        ROS_DOMAIN_ID=str(domain),
        ROS_LOG_DIR=str(scratch),
        RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
    )
    discovery.apply(discovery.THIS_HOST, scratch / "dds.xml")
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
