"""Refuses launch arguments that would do nothing, since `ros2 launch` accepts any name.

It runs in the launcher's Python, which may lack Realward, so it uses only the standard library.
"""

import difflib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

LAUNCHERS_OWN = ("launch-prefix", "launch-prefix-filter", "sigkill_timeout", "emulate_tty")
GUARDED = ("dry_run", "estop_", "max_", "fence_")


def problems(
    path: Path, typed: Collection[str] | None, values: Mapping[str, str], shared: Path | None = None
) -> Iterator[str]:
    """Yield each reason to refuse a launch of the file `path`.

    `typed` are the names on the command line, or None if another launch file includes this one.
    `values` are all the launch's configurations: one that is named `idle A B` gives the reason why
    the arguments A and B cannot act. `shared` is the folder of Realward's own launch files.
    """
    declared = _declared(path, shared or path.parent)
    reasons = {key: value for key, value in values.items() if key.startswith("idle ")}
    idle = {name: reason for key, reason in reasons.items() for name in key.split()[1:]}
    if typed is None:
        yield from _near_misses(declared, values)
    for name in typed or ():
        if name not in (*declared, *LAUNCHERS_OWN):
            close = difflib.get_close_matches(name, declared, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"It has: {', '.join(declared)}."
            yield f"{path.name} has no argument {name!r}. {advice}"
        elif name in idle and values[name] != declared[name]:
            yield f"{name}:= would do nothing, since {idle[name]}."


def _declared(path: Path, shared: Path) -> dict[str, str]:
    """Each argument's default, in this file and in those of `shared` that it includes."""
    root, found = ElementTree.parse(path).getroot(), dict[str, str]()
    for include in root.findall("include"):
        if (file := shared / Path(include.attrib["file"]).name).suffix == ".xml" and file.exists():
            found |= _declared(file, shared)
    return found | {arg.attrib["name"]: arg.get("default", "") for arg in root.findall("arg")}


def _near_misses(declared: Collection[str], values: Mapping[str, str]) -> Iterator[str]:
    """An including file's own arguments are visible here, so only look-alikes can be refused."""
    guarded = [name for name in declared if name.startswith(GUARDED)]
    for name in values.keys() - set(declared):
        for meant in difflib.get_close_matches(name.lower(), guarded, n=1, cutoff=0.84):
            if values[meant] != values[name]:
                yield f"The launch has {name!r}, which is no argument. Did you mean {meant!r}?"
