"""`--strict-skips`: on a machine with everything installed, a skip hides a broken installation."""

import platform
import re

import pytest

from helpers import SHARED

pytest_plugins = ["optional_parts"]
ALLOWED = r"CUDA device|without a GPU|CARLA server|Isaac Lab"
NO_WHEEL_ELSEWHERE = r"import '(carla|cyclonedds|rclpy|\w+_msgs[\w.]*)'|the (carla|go2|ros) extra"


def is_allowed(reason):
    return bool(
        re.search(ALLOWED, reason)
        # The public files are no part of the repository. Where they are, all must be.
        or ("needs the public file" in reason and not SHARED.is_dir())
        or (re.search(NO_WHEEL_ELSEWHERE, reason) and platform.machine() != "x86_64")
    )


def pytest_addoption(parser):
    parser.addoption(
        "--strict-skips",
        action="store_true",
        help="fail what skips, unless for want of a GPU, a CARLA server or Isaac Lab",
    )


def _judged(report, config):
    if report.skipped and config.getoption("strict_skips") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not is_allowed(reason):
            report.outcome, report.longrepr = "failed", f"--strict-skips does not allow: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _judged((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _judged((yield), collector.config)
