"""Reads our own launch files into commands, since ROS 2's launcher cannot be had from pip.

It knows only the XML that those files use, and refuses anything else.
"""

import importlib.util
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

import yaml

from realward import registry
from realward_hardware.errors import InputError
from realward_ros.launch_arguments import problems

_INNERMOST = re.compile(r"\$\(([^()]*)\)")
_TYPES = {"str": str, "int": int, "float": float, "bool": lambda text: yaml.safe_load(text) is True}


def shared_folder() -> Path:
    """Realward's own launch files: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[2]
    return package / "launch" if (package / "launch").is_dir() else package.parent / "launch"


def path_of(robot: str) -> Path:
    """The launch file of a robot that has a driver. A plugin's own has an absolute path."""
    path = Path(shared_folder(), registry.merged("robots")[robot].launch_file)
    if not path.is_file():
        raise InputError(f"The launch file of the robot {robot}, {path}, does not exist.")
    return path


def _module_of(package: str, executable: str) -> str:
    """A node that is particular to one robot lies in the package's `robots`."""
    generic = f"{package}.{executable}"
    return generic if importlib.util.find_spec(generic) else f"{package}.robots.{executable}"


def commands(path: Path, arguments: Mapping[str, str], scratch: Path) -> dict[str, list[str]]:
    """The command of each process that the file starts, by name. Parameters go in `scratch`."""
    known, folder = dict(arguments), path.parent
    settings: list[str] = []

    def substitute(match: re.Match[str]) -> str:
        match match[1].split(" "):
            case ["dirname"]:
                return str(folder)
            case ["find-pkg-share", "realward_ros"]:
                return str(shared_folder().parent)
            case ["env", name, default]:
                return os.environ.get(name, default.strip("'"))
            case ["var", name]:
                return known[name]
        raise ValueError(f"{path.name} uses {match[0]}, which is not supported")

    def text(written: str) -> str:
        return _INNERMOST.sub(substitute, written)

    def elements(file: Path) -> Iterator[ElementTree.Element]:
        """The file's own, with those of an included XML file in its place."""
        nonlocal folder
        for element in ElementTree.parse(file).getroot():
            folder = file.parent
            wanted, barred = text(element.get("if", "true")), text(element.get("unless", "false"))
            if wanted != "true" or barred == "true":
                continue
            if element.tag == "include" and element.attrib["file"].endswith(".xml"):
                yield from elements(Path(text(element.attrib["file"])))
            else:
                yield element

    found = {}
    for element in elements(path):
        attributes = element.attrib
        if element.tag == "include":  # the only other one is the check of the arguments
            if refusals := list(problems(path, arguments, known, shared_folder())):
                raise InputError(" ".join(refusals))
            continue
        name = text(attributes["name"])
        if element.tag == "arg":
            known[name] = arguments[name] if name in arguments else text(attributes["default"])
            choices = [choice.attrib["value"] for choice in element.iter("choice")]
            if choices and known[name] not in choices:
                raise InputError(f"{name}:={known[name]} should be {' or '.join(choices)}.")
        elif element.tag == "let":
            known[name] = text(attributes["value"])
        elif element.tag == "set_env":
            settings.append(f"{name}={text(attributes['value'])}")
        elif element.tag == "executable":
            words = re.findall(r"(?:\$\([^)]*\)|\S)+", attributes["cmd"])
            found[name] = [sys.executable, "-m", *map(text, words)]
        elif element.tag == "node":
            parameters, remaps = element.findall("param"), element.findall("remap")
            files = [text(p.attrib["from"]) for p in parameters if "from" in p.attrib]
            rules = [f"{remap.attrib['from']}:={text(remap.attrib['to'])}" for remap in remaps]
            values = {
                p.attrib["name"]: _TYPES[p.get("type", "str")](text(p.attrib["value"]))  # type: ignore[operator]
                for p in parameters
                if "from" not in p.attrib
            }
            files.append(str(write_parameters(scratch / f"{name}.yaml", "/**", values)))
            module = _module_of(attributes["pkg"], attributes["exec"])
            found[name] = [
                *(sys.executable, "-m", module, "--ros-args"),
                *("-r", f"__node:={name}", "-r", f"__ns:={text(attributes['namespace'])}"),
                *(word for rule in rules for word in ("-r", rule)),
                *(word for file in files for word in ("--params-file", file)),
            ]
        else:
            raise ValueError(f"{path.name} uses <{element.tag}>, which is not supported")
    return {name: ["env", *settings, *command] for name, command in found.items()}


def write_parameters(path: Path, node: str, values: Mapping[str, object]) -> Path:
    """Write one node's ROS 2 parameters to a file."""
    return write_sections(path, {node: values})


def write_sections(path: Path, nodes: Mapping[str, Mapping[str, object]]) -> Path:
    """Write a ROS 2 parameters file, with a section for each node that has any."""
    sections = {node: {"ros__parameters": dict(values)} for node, values in nodes.items() if values}
    path.write_text(yaml.safe_dump(sections), encoding="utf-8")
    return path
