"""Makes the files that the manual's commands take a user to have."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import torch

import foreign_policies as foreign
import manual
import opendrive_text as text
from helpers import ROOT, realward, shared
from realward_sim.driving import results_file, scoring
from realward_sim.driving.records import Infraction, RouteRecord
from realward_sim.driving.towns import generate_town

ROUTES = """<routes><route id="0" town="Street">
<waypoint x="5" y="2" z="0"/><waypoint x="30" y="2" z="0"/></route></routes>"""
PLUGIN = """import gymnasium
gymnasium.register("MyLab/Arm-v0", "gymnasium.envs.classic_control:PendulumEnv")
"""


def _network(path):
    with warnings.catch_warnings(action="ignore"):  # torch has deprecated this quick exporter
        torch.onnx.export(foreign.perceptron(111), (torch.zeros(1, 111),), path, dynamo=False)


def _maps(path):
    path.mkdir()
    (path / "Street.xodr").write_text(text.document(text.road("1")))


def _scan(path):
    x, y = np.indices((121, 121)).reshape(2, -1) * 0.05
    header = ["ply", "format ascii 1.0", f"element vertex {len(x)}"]
    header += [*(f"property float {axis}" for axis in "xyz"), "end_header"]
    np.savetxt(path, np.column_stack([x, y, 0.05 * x]), header="\n".join(header), comments="")


def _results(path):
    record = RouteRecord("0", 100, 100, infractions=[Infraction("red_light", (0, 0, 0), 1)])
    path.write_text(json.dumps(results_file.to_json([record], scoring.RULES["2.0"])))


def _dataset(path):
    assert realward("demonstrate", "episodes=1", "task.skills=[lift]", "out=shown") == 0
    shutil.move("shown/dataset", path)


def _controller(_):
    """The class on the page, without the call after it."""
    (text,) = (text for _, text in manual.blocks("docs/python.md") if "class Stand" in text)
    Path("my_controller.py").write_text(text.partition("\nprint(")[0])


def _planner(_):
    blocks = manual.blocks("docs/tutorials/own_planner.md")
    Path("my_planner.py").write_text("\n".join(text for kind, text in blocks if kind == "python"))


# By the last part of the path.
MAKERS = {
    "policy.onnx": _network,
    "deploy.yaml": lambda path: foreign.save(path, foreign.deploy({})),
    "Town03.xodr": lambda path: path.write_text(generate_town(3)),
    "MAPS": _maps,
    "routes_training.xml": lambda path: path.write_text(ROUTES),
    "results.json": _results,
    "robot.urdf": lambda path: shutil.copy(shared("legged/go2_urdf/go2_description.urdf"), path),
    "yard.ply": _scan,
    "lift": _dataset,
    "[my_module]": lambda _: Path("my_module.py").write_text(""),
    "my_controller:Stand": _controller,
    "my_planner:Follow": _planner,
    "[my_lab]": lambda _: Path("my_lab.py").write_text(PLUGIN),
}


def make(words):
    """Those that this command names, in the present folder."""
    for folder in ("examples", "pretrained"):
        if not Path(folder).exists():
            Path(folder).symlink_to(ROOT / folder)
    for word in words:
        key, _, value = word.partition("=")
        if key != "out" and (path := Path(value)).name in MAKERS and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            MAKERS[path.name](path)
