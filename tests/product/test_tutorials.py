"""The notebook in a real kernel, and what every tutorial must have.

test_manual.py and test_new_robot.py run the commands of the other tutorials.
"""

import re
from pathlib import Path

import pytest

import manual
from helpers import ROOT, result_of

NOTEBOOK = ROOT / "docs/tutorials/own_reward.ipynb"


@pytest.mark.slow
def test_the_notebook_runs_in_a_kernel_and_trains_on_its_reward(tmp_path, monkeypatch):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # not the user's kernels and profiles
        monkeypatch.setenv(name, str(tmp_path / name))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    small = {"steps": 128, "eval_episodes": 2, "task.episode_seconds": 0.3, "algo.num_envs": 16}
    setup = f"""
import realward
train, rehearse = realward.train, realward.rehearse
realward.train = lambda **keys: train(**keys | {small})
realward.rehearse = lambda run, mission: rehearse(run, mission=mission | {{"seconds": 2}})
"""
    notebook.cells.insert(0, nbformat.v4.new_code_cell(setup))
    nbclient.NotebookClient(notebook).execute()

    results = {result["verb"]: result for result in map(result_of, Path("runs").iterdir())}
    rewards = results["train"]["config"]["task"]["reward"]
    assert rewards["crouch"]["height"] == 0.24 and not rewards.get("height")
    assert results["rehearse"]["metrics"]
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    printed = "".join(output.get("text", "") for output in outputs)
    assert float(re.search(r"Go2 walks at (\S+) m", printed)[1]) > 0.29  # so 0.24 m is a crouch


def test_each_tutorial_has_a_picture_and_output():
    assert len(manual.TUTORIALS) >= 6
    for page in manual.TUTORIALS:
        stored = (ROOT / page).read_text("utf-8")
        assert re.search(r'!\[.+\]\(|"image/png"', stored), page
        assert re.search(r'```text|"stdout"', stored), page


@pytest.mark.parametrize(
    ("page", "example"), [("own_robot", "aeropendulum"), ("own_quadruped", "quadruped")]
)
def test_a_tutorial_quotes_its_example_exactly(page, example):
    endings = (".py", ".yaml", ".toml", ".urdf")
    paths = [path for path in (ROOT / "examples" / example).rglob("*") if path.suffix in endings]
    blocks = manual.blocks(f"docs/tutorials/{page}.md")
    quoted = [text for kind, text in blocks if kind not in ("sh", "text")]
    assert quoted
    for text in quoted:
        assert any(text in path.read_text("utf-8") for path in paths), text
