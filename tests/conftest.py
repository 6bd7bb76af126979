import pytest
import torch
from hypothesis import HealthCheck, settings

from helpers import QUICK, TINY_PPO, realward

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
settings.load_profile("seeded")
ALONE = ("test_carla", "test_recording")
ALONE += ("test_crazyflie_driver", "test_go2_driver", "test_go2_messages")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "ros" or item.path.stem in ALONE:
            item.add_marker("alone")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Default output folders land in a temporary folder, and each test has one thread."""
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    torch.manual_seed(0)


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
