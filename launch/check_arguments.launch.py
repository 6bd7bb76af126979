"""Included by each robot's launch file, before it starts anything."""

import sys
from pathlib import Path

from launch.actions import OpaqueFunction

from launch import LaunchContext, LaunchDescription
from realward_ros.launch_arguments import problems


def _check(context: LaunchContext) -> None:
    values = context.launch_configurations
    shared = Path(__file__).parent
    path = shared / values["checked_file"]  # a user's own file gives its whole path
    top = any(Path(word).name == path.name for word in sys.argv)
    typed = [word.partition(":=")[0] for word in context.argv] if top else None
    if found := list(problems(path, typed, values, shared)):
        raise RuntimeError(" ".join(found))


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([OpaqueFunction(function=_check)])
