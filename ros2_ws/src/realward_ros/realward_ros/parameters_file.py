"""Refuses what ROS would silently ignore in the parameters file that a launch was given."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from realward_hardware.errors import InputError
from realward_hardware.user_files import decode

SECTIONS = ("/**", "/**/driver_node", "/**/policy_node", "/**/obstacles_node", "/**/inference_node")
# The launch files set these after the file, and so overrule it.
LAUNCH_ARGUMENTS = {
    *("bundle", "robot", "interface", "uri", "dry_run", "record", "provider", "policy", "height"),
    *("twin_domain", "twin_port", "parameters_file", "base", "map", "twin_takes", "centre_ahead"),
    *("adviser", "model", "url", "device", "compressed", "added_latency", "checkpoint", "port"),
    *("calibration", "instruction", "encoder", "require_remote", "address", "urdf"),
}


def check_parameters_file(path: Path) -> None:
    """Raise InputError for a section or a key that no node would get."""
    try:
        sections = yaml.safe_load(decode(path.read_bytes()))
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the parameters file {path}: {error}") from None
    for problem in _problems(sections):
        raise InputError(f"The parameters file {path} {problem}.")


def _problems(sections: Any) -> Iterator[str]:
    if not isinstance(sections, dict):
        yield "has no sections"
        return
    for name, section in sections.items():
        values = section.get("ros__parameters") if isinstance(section, dict) else None
        if name not in SECTIONS:
            yield f"has the section {name!r}; use {' or '.join(SECTIONS[1:])}"
        elif not isinstance(values, dict) or len(section) > 1:
            yield f"needs all of {name} to be under ros__parameters"
        elif taken := sorted(LAUNCH_ARGUMENTS & values.keys()):
            yield f"sets {taken[0]}, which only the launch can set, as in {taken[0]}:=VALUE"
