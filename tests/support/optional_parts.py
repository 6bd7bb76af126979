"""Runs the tests as after a plain `make install`, and later just those that this skipped."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import helpers

# What the extras commonroad, pybullet and scan bring, and the system packages of .ci/run.
MODULES = ("commonroad", "lxml", "open3d", "pybullet", "pybullet_data", "rtree", "shapely")
PROGRAMS = ("arm-none-eabi-*", "qemu-system-*", "ip", "chromium")


def pytest_addoption(parser):
    parser.addoption(
        "--without-optional",
        action="store_true",
        help="hide the optional extras, programs and public files, from subprocesses too",
    )
    parser.addoption("--note-skips", type=Path, metavar="FILE", help="add skipped tests to FILE")
    parser.addoption("--only-skipped", type=Path, metavar="FILE", help="run the tests in FILE")


def pytest_configure(config):
    if config.getoption("without_optional"):
        folder, patch = Path(tempfile.mkdtemp(prefix="realward-plain-")), pytest.MonkeyPatch()
        config.add_cleanup(lambda: shutil.rmtree(folder))
        config.add_cleanup(patch.undo)
        hide(folder, patch)


def hide(folder, patch):
    """A module that is None in `sys.modules` can be neither imported nor found."""
    for name in MODULES:
        patch.setitem(sys.modules, name, None)
    start_up = f"import sys\nsys.modules.update(dict.fromkeys({MODULES}))\n"
    (folder / "sitecustomize.py").write_text(start_up)
    patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    patch.syspath_prepend(folder)  # a model's process takes its path from ours

    (programs := folder / "bin").mkdir()
    found = {p.name: p for place in reversed(os.get_exec_path()) for p in Path(place).glob("*")}
    for name, path in found.items():
        if not any(map(path.match, PROGRAMS)):
            (programs / name).symlink_to(path.absolute())
    patch.setenv("PATH", str(programs))
    patch.setattr(helpers, "SHARED", folder / "no public files")


def _noted(report, config):
    if report.skipped and (path := config.getoption("note_skips")):
        with (config.invocation_params.dir / path).open("a", encoding="utf-8") as file:
            file.write(f"{report.nodeid}\n")
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _noted((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _noted((yield), collector.config)


def pytest_collection_modifyitems(config, items):
    if path := config.getoption("only_skipped"):
        noted = set(path.read_text("utf-8").splitlines())  # tests, and whole modules
        items[:] = [item for item in items if noted & {node.nodeid for node in item.listchain()}]


def pytest_sessionfinish(session, exitstatus):
    """It is no failure if nothing of this selection was skipped before."""
    if (
        session.config.getoption("only_skipped")
        and exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED
    ):
        session.exitstatus = pytest.ExitCode.OK
