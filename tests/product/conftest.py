import pytest


@pytest.fixture(scope="session")
def store(tmp_path_factory, worker_id):
    """Where `scaled_down.run` keeps its runs, for every worker of this session."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "scaled-down"
    folder.mkdir(exist_ok=True)
    return folder
