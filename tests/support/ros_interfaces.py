"""Builds ROS 2 interface packages that have no wheel, with ROS 2's own generators and g++.

A package is a folder of `interfaces/`, with `msg/`, `srv/` or `action/` in it. It may use only
types that are installed. Each build is kept in the user's cache, by its content.
"""

import hashlib
import importlib
import importlib.metadata
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

SOURCES = Path(__file__).parent / "interfaces"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "realward-tests")
PREFIX = Path(sys.prefix)
FAST_DDS = "rosidl_typesupport_fastrtps_c"
ALWAYS = ("action_msgs", "builtin_interfaces", "service_msgs", "unique_identifier_msgs")


def provide(package, monkeypatch):
    """Makes the package importable, here and in new processes, while `monkeypatch` lasts."""
    if (found := importlib.util.find_spec(package)) and CACHE not in Path(found.origin).parents:
        return  # a real ROS 2 has it
    folder = built(package)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def built(package):
    """Returns the folder to import it from."""
    files = [Path(__file__), *sorted((SOURCES / package).glob("*/*.*"))]
    tools = f"{PREFIX}{sys.version}{importlib.metadata.version('ros-rosidl-generator-py')}"
    key = hashlib.sha256(tools.encode() + b"".join(map(Path.read_bytes, files))).hexdigest()[:16]
    if not (folder := CACHE / f"{package}-{key}").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            # The generators replace sys.stdout, so they get a process of their own.
            command = [sys.executable, __file__, package, work]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr[-4000:]
            if not folder.exists():
                Path(work, "python").rename(folder)
    return folder


def generate(package, work):
    """Writes the C and the Python. Returns the packages whose types they use."""
    from rosidl_adapter import convert_to_idl
    from rosidl_cli.command.helpers import generate_visibility_control_file
    from rosidl_generator_type_description import generate_type_hash

    source, share = SOURCES / package, PREFIX / "share"
    files = sorted(source.glob("*/*.*"))
    idls = [convert_to_idl(source, package, f.relative_to(source), work / "idl") for f in files]
    names = [idl.relative_to(work / "idl") for idl in idls]
    installed = {path.parent.name for path in share.glob("*/msg")}
    text = "".join(map(Path.read_text, idls))
    used = sorted(name for name in installed if name in ALWAYS or f"{name}::" in text)
    arguments = {
        "package_name": package,
        "idl_tuples": [f"{work / 'idl'}:{name}" for name in names],
        "include_paths": [f"{name}:{share / name}" for name in installed],
        "ros_interface_dependencies": [],
        "target_dependencies": [],
    }

    def written(generator, output):
        places = {"template_dir": str(share / generator / "resource"), "output_dir": str(output)}
        (work / "arguments.json").write_text(json.dumps(arguments | places))
        return str(work / "arguments.json")

    generate_type_hash(written("rosidl_generator_type_description", work / "idl"))
    hashes = [f"{name}:{work / 'idl' / name.with_suffix('.json')}" for name in names]
    arguments |= {"type_description_tuples": hashes, "ros_interface_files": [*map(str, files)]}
    c = work / "c" / package
    for generator, function in (
        ("rosidl_generator_c", "generate_c"),
        (FAST_DDS, "generate_typesupport_fastrtps_c"),
    ):
        getattr(importlib.import_module(generator), function)(written(generator, c))
        header = f"{generator}__visibility_control.h"
        generate_visibility_control_file(
            package_name=package,
            template_path=share / generator / "resource" / f"{header}.in",
            output_path=c / "msg" / header,
        )
    # With one type support, it is linked in directly, and needs no library path.
    importlib.import_module("rosidl_typesupport_c").generate_c(
        written("rosidl_typesupport_c", c), [FAST_DDS]
    )
    importlib.import_module("rosidl_generator_py").generate_py(
        written("rosidl_generator_py", work / "python" / package), ["rosidl_typesupport_c"]
    )
    return used


def build(package, work):
    import numpy

    used, python = generate(package, work), work / "python" / package
    sources = [path for kind in ("c", "cpp") for path in work.rglob(f"*.{kind}")]
    includes = [work / "c", sysconfig.get_path("include"), numpy.get_include()]
    kinds = ("generator_c", "generator_py", "typesupport_c", "typesupport_fastrtps_c")
    libraries = [f"{name}__rosidl_{kind}" for name in used for kind in kinds]
    libraries += [
        "rosidl_runtime_c",
        "rosidl_typesupport_c",
        FAST_DDS,
        f"{FAST_DDS}pp",
        "fastcdr",
        "rmw",
        "rcutils",
        "stdc++",
    ]
    subprocess.run(
        [
            *("gcc", "-shared", "-fPIC", "-w", *sources, f"-L{PREFIX / 'lib'}"),
            *(
                f"-I{folder}"
                for folder in (*includes, PREFIX / "include", *(PREFIX / "include").iterdir())
            ),
            *(f"-l{name}" for name in libraries),
            *("-o", python / f"{package}_s__rosidl_typesupport_c.so"),
        ],
        check=True,
    )
    (python / "__init__.py").touch()
    shutil.rmtree(work / "c")


if __name__ == "__main__":
    build(sys.argv[1], Path(sys.argv[2]))
