import copy
import gc
import io
import logging

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings
from omegaconf import OmegaConf

from helpers import QUICK, TINY_PPO, realward
from realward.artifacts.report import page
from realward_policies.export import check

pytest_plugins = ["outside_simulators", "seeded_runs", "skips", "term_modules"]
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
settings.load_profile("seeded")
ALONE = ("test_carla", "test_recording", "test_crazyflie_driver", "test_go2_messages")
ALONE_PASSES = ("not slow and alone", "slow and alone")  # of the Makefile
# At Python's 700, a sixth of the time goes into searching torch's million objects for cycles.
gc.set_threshold(20_000)


def _all_alone(path):
    return path.parent.name == "ros" or path.stem in ALONE


def pytest_ignore_collect(collection_path, config):
    """The pass that runs only `alone` tests need not import the files that have none."""
    if config.getoption("markexpr") in ALONE_PASSES and collection_path.match("test_*.py"):
        marks = "mark.alone" in collection_path.read_text("utf-8")
        return None if marks or _all_alone(collection_path) else True
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _all_alone(item.path):
            item.add_marker("alone")


def pytest_collection_finish():
    gc.freeze()  # what the imports made lasts anyway


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Output folders and stored stops land in temporary folders, and each test has one thread."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def _every_scene_is_drawn():
    """A scene that fails only gives a user a warning. Here, it fails the test."""
    logger = logging.getLogger("realward_sim.interfaces.clips")
    logger.addFilter(lambda record: pytest.fail(record.getMessage()))


@pytest.fixture(scope="session", autouse=True)
def _brief_pictures():
    """Hundreds of runs end with much the same report. A plot is drawn again only if its names, or
    whether it has values and they are finite, are new; a video is tiny and brief."""
    to_png, drawn = page._to_png, {}

    def once(plot):
        kinds = ((s.label, min(len(s.y), 2), np.isfinite(s.y).all()) for s in plot.series)
        if (key := (plot.title, *kinds)) not in drawn:
            drawn[key] = to_png(plot)
        return drawn[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "_to_png", once)
        whole = {name: getattr(page, name) for name in ("VIDEO_SIZE", "VIDEO_SECONDS")}
        patch.setattr(page, "VIDEO_SIZE", (64, 36))
        patch.setattr(page, "VIDEO_SECONDS", 0.2)
        yield whole | {"_to_png": to_png}


@pytest.fixture(scope="session", autouse=True)
def _configs_parsed_once():
    """Hydra parses some seventeen files for every command. A text seen before is only copied."""
    load, parsed = OmegaConf.load, {}

    def once(file):
        if not isinstance(file, io.IOBase):
            return load(file)
        start, text = file.tell(), file.read()
        if text not in parsed:
            file.seek(start)
            parsed[text] = load(file)
        return copy.deepcopy(parsed[text])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OmegaConf, "load", staticmethod(once))
        yield


@pytest.fixture(scope="session", autouse=True)
def _brief_export_check():
    """Yields its true length. test_export.py runs that once."""
    with pytest.MonkeyPatch.context() as patch:
        whole = check.STEPS
        patch.setattr(check, "STEPS", 100)
        yield whole


@pytest.fixture
def whole_export_check(_brief_export_check, monkeypatch):
    monkeypatch.setattr(check, "STEPS", _brief_export_check)


@pytest.fixture
def whole_pictures(_brief_pictures, monkeypatch):
    for name, function in _brief_pictures.items():
        monkeypatch.setattr(page, name, function)


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory):
    """A quadrotor run that is far too short to fly. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    words = [*QUICK, *TINY_PPO, "steps=512", "checkpoint_every=256", f"out={folder}"]
    assert realward("train", *words) == 0
    return folder


@pytest.fixture
def refused(capsys):
    """Runs the command, requires exit status 2, and returns the message."""

    def run(*words):
        capsys.readouterr()
        assert realward(*words) == 2
        message = capsys.readouterr().err
        assert "Traceback" not in message
        return message

    return run
