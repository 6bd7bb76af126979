import pytest

from helpers import ROOT


@pytest.fixture(scope="session")
def hidden_robots():
    """The benchmark's twins, which share no dynamics with the models that are fitted to them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        import hidden_robots

    return hidden_robots
